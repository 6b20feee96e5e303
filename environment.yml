# Python and R for development. `./run test` builds this in .env, then installs cpstat into it.
name: cpstat
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pip
  - rpy2
  - pandoc
  - r-base=4.5
  - r-codetools
  - r-generics
  - r-ggplot2
  - r-haven
  - r-kernlab
  - r-knitr
  - r-lintr
  - r-matrix
  - r-mlbench
  - r-modeldata
  - r-processx
  - r-randomforest
  - r-ranger
  - r-reticulate
  - r-rmarkdown
  - r-roxygen2
  - r-testthat
  - r-tibble
  - r-withr
