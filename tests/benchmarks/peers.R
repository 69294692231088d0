# Times one R peer for peers.py, and prints its best seconds, log-likelihood and version.
# Arguments: the peer's name, and a CSV of y (from 1), id, age, peers and the design b0, b1, ...

arguments <- commandArgs(trailingOnly = TRUE)
name <- arguments[1]
package <- sub("::.*", "", name)
if (!suppressPackageStartupMessages(require(package, character.only = TRUE, quietly = TRUE))) {
  cat("NA NA not-installed\n")
  quit()
}
data <- read.csv(arguments[2])
design <- paste("y ~", paste(grep("^b[0-9]", names(data), value = TRUE), collapse = " + "))
fixed <- as.formula(design)
mixed <- as.formula(paste(design, "+ (1 | id)"))
if (!is.null(data$id)) data$id <- factor(data$id)
ordinal <- transform(data, y = ordered(y))
nominal <- transform(data, y = factor(y))

fit <- switch(name,
  "ordinal::clmm" = function() clmm(mixed, data = ordinal, nAGQ = 11),
  "ordinal::clm" = function() clm(fixed, data = ordinal),
  "rms::orm" = function() orm(fixed, data = data),
  "VGAM::rrvglm" = function() rrvglm(fixed, multinomial(refLevel = 1), nominal),
  "lme4::lmer" = function() lmer(mixed, data, REML = FALSE, control = lmerControl(calc.derivs = FALSE)),
  "mgcv::bam" = function() bam(y ~ s(age) + s(age, by = peers) + s(id, bs = "re"),
    family = ocat(R = max(data$y)), data = data, discrete = TRUE)
)
seconds <- c()
while (length(seconds) < 7 && sum(seconds) < 5) {
  start <- Sys.time()
  model <- fit()
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
# bam's log-likelihood is conditional on the random effects, so it compares with no other.
log_likelihood <- if (package == "mgcv") NA else as.numeric(logLik(model))
cat(min(seconds), format(log_likelihood, digits = 12), format(packageVersion(package)), "\n")
