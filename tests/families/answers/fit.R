# Fits one case of make.py, to convergence, and prints the answer as JSON.
suppressMessages({library(jsonlite); library(sandwich)})
invisible(Sys.setlocale("LC_COLLATE", "C"))  # levels in code-point order

arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1], stringsAsFactors = TRUE)
case <- fromJSON(arguments[2])
options <- case$options
formula <- as.formula(options$formula)
table$.w <- if (is.null(options$weights)) 1 else table[[options$weights]]
tight <- glm.control(epsilon = 1e-15, maxit = 500)

errors <- function(covariance) unname(sqrt(diag(covariance)))

glm_answer <- function(family) {
  fit <- suppressWarnings(glm(formula, family, table, weights = .w, control = tight))
  # glm stops on the deviance, which settles long before the coefficients do.
  for (again in 1:20) fit <- suppressWarnings(update(fit, start = coef(fit)))
  list(
    coef = unname(coef(fit)),
    stderr = list(
      classical = errors(vcov(fit)),
      hc0 = errors(vcovHC(fit, "HC0")), hc1 = errors(vcovHC(fit, "HC1")),
      hc2 = errors(vcovHC(fit, "HC2")), hc3 = errors(vcovHC(fit, "HC3")),
      cluster = errors(vcovCL(fit, table[[case$cluster]], type = "HC1"))
    ),
    p_value = unname(coef(summary(fit))[, 4]),
    statistics = list(
      log_likelihood = as.numeric(logLik(fit)), aic = AIC(fit), deviance = deviance(fit),
      dispersion = sum(residuals(fit, "pearson")^2) / df.residual(fit)
    )
  )
}

answer <- switch(options$family,
  poisson = glm_answer(poisson()),
  gamma = glm_answer(Gamma("log"))
)
cat(toJSON(answer, digits = I(15), auto_unbox = TRUE))
