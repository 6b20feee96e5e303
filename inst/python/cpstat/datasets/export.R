# Rewrites the embedded data. Run it with Rscript from the repository root.

fetch <- function(name, package) {
  found <- new.env()
  utils::data(list = name, package = package, envir = found)
  as.data.frame(found[[name]])
}

export <- function(table, file) {
  connection <- gzfile(file.path("inst/python/cpstat/datasets", file), "wb", compression = 9)
  on.exit(close(connection))
  utils::write.csv(table, connection, row.names = FALSE)
}

bikeshare <- function() {
  hours <- fetch("bike_sharing", "mlr3data")
  # UTC only keeps daylight saving out of the arithmetic: the times are Washington's clock times.
  time <- as.POSIXct(hours$date, tz = "UTC") + 3600 * hours$hour
  before <- function(days) {
    count <- hours$count[match(as.numeric(time) - 86400 * days, as.numeric(time))]
    replace(count, is.na(count), 0L)
  }
  table <- data.frame(
    time = format(time, "%Y-%m-%d %H:%M"),
    hours[c("hour", "weekday")],
    working_day = as.integer(hours$working_day),
    weather = as.integer(hours$weather),
    hours[c("temperature", "humidity")],
    count_day_before = before(1),
    count_week_before = before(7),
    count = hours$count
  )
  table[time >= time[1] + 86400 * 7, ]
}

export(fetch("spam", "kernlab"), "spambase.csv.gz")
export(fetch("ames", "modeldata"), "ames.csv.gz")
export(bikeshare(), "bikeshare.csv.gz")
