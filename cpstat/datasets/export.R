# Rewrites the embedded data. From the repository root: Rscript cpstat/datasets/export.R

export <- function(name, package, file) {
  found <- new.env()
  utils::data(list = name, package = package, envir = found)
  connection <- gzfile(file.path("cpstat", "datasets", file), "wb", compression = 9)
  on.exit(close(connection))
  utils::write.csv(found[[name]], connection, row.names = FALSE)
}

export("spam", "kernlab", "spambase.csv.gz")
export("ames", "modeldata", "ames.csv.gz")
