# Writes the data sets that skordinal takes from R packages.
# From the project's root: Rscript tests/reference/export_datasets.R

export <- function(frame, name) {
  path <- file.path("skordinal", "datasets", "data", paste0(name, ".csv"))
  write.csv(frame, path, row.names = FALSE, quote = FALSE)
}

export(with(survival::pbcseq, data.frame(
  id, day, edema = 2 * edema, bilirubin = bili, albumin, sex, age = round(age, 2), treated = trt
)), "pbc")
export(ordinal::wine[c("judge", "temp", "contact", "rating")], "wine")
export(transform(VGAM::backPain, pain = as.integer(pain)), "back_pain")
