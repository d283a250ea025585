# Fits one case of make.py with fixest, to convergence, and prints the answer as JSON.
suppressMessages({library(jsonlite); library(fixest)})
setFixest_notes(FALSE)

arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1], na.strings = "")
options <- fromJSON(arguments[2])
formula <- as.formula(options$formula)
weights <- if (!is.null(options$weights)) table[[options$weights]]
kind <- if (!is.null(options$cluster)) {
  as.formula(paste("~", gsub(",", "+", options$cluster)))
} else if (!is.null(options$se)) "hetero" else "iid"

fit <- if (is.null(options$family)) {
  feols(formula, table, weights = weights, vcov = kind, fixef.tol = 1e-11)
} else {
  # A GLM's classical errors take no correction for the degrees of freedom, as in glm.
  settings <- list(formula, table, options$family, weights = weights, vcov = kind,
                   fixef.tol = 1e-11, glm.tol = 1e-12, warn = FALSE,
                   ssc = ssc(K.adj = !identical(kind, "iid")))
  first <- do.call(feglm, settings)  # its errors rest on the weights of the step before its last
  do.call(feglm, c(settings, list(etastart = first$linear.predictors)))
}
names <- sub("^fit_", "", sub("(Intercept)", "intercept", names(coef(fit)), fixed = TRUE))
answer <- list(names = I(names), coef = I(unname(coef(fit))), stderr = I(as.numeric(se(fit))),
               rows = nobs(fit))
instrumented <- isTRUE(fit$is_iv)
if (is.null(options$family) && !instrumented) answer$within_r2 <- unname(r2(fit, "wr2"))
if (instrumented) {
  answer$first_stage <- I(unname(sapply(fitstat(fit, "ivwald1"), function(test) test$stat)))
  if (identical(kind, "iid")) {
    answer$wu_hausman <- fitstat(fit, "wh")$wh$stat
    sargan <- fitstat(fit, "sargan")$sargan
    if (is.list(sargan)) answer$sargan <- sargan$stat
  }
}
cat(toJSON(answer, digits = NA, auto_unbox = TRUE))
