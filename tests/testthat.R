library(testthat)
library(cpstat)

test_check("cpstat")
