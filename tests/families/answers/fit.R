# Fits one case of make.py, to convergence, and prints the answer as JSON.
suppressMessages({library(jsonlite); library(sandwich)})
invisible(Sys.setlocale("LC_COLLATE", "C"))  # levels in code-point order

arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1], stringsAsFactors = TRUE)
case <- fromJSON(arguments[2])
options <- case$options
formula <- as.formula(options$formula)
table$.w <- if (is.null(options$weights)) 1 else table[[options$weights]]
if (!is.null(options$trials)) {
  table$.w <- table[[options$trials]]
  table[[all.vars(formula)[1]]] <- table[[all.vars(formula)[1]]] / table$.w
}
tight <- glm.control(epsilon = 1e-15, maxit = 500)

errors <- function(covariance) unname(sqrt(diag(covariance)))
clustered <- function(fit) {
  if (is.null(case$cluster)) return(NULL)
  list(cluster = errors(vcovCL(fit, table[[case$cluster]], type = "HC1")))
}

glm_answer <- function(family, dispersion = NULL, more = NULL) {
  fit <- suppressWarnings(glm(formula, family, table, weights = .w, control = tight))
  # glm stops on the deviance, which settles long before the coefficients do.
  for (again in 1:40) fit <- suppressWarnings(update(fit, start = coef(fit)))
  shown <- summary(fit, dispersion = dispersion)
  statistics <- list(
    deviance = deviance(fit), null_deviance = fit$null.deviance,
    lr_statistic = (fit$null.deviance - deviance(fit)) / shown$dispersion
  )
  if (!is.na(fit$aic)) statistics$log_likelihood <- as.numeric(logLik(fit))
  if (!is.na(fit$aic)) statistics$aic <- AIC(fit)
  if (family$family != "binomial") {
    statistics$dispersion <- sum(residuals(fit, "pearson")^2) / df.residual(fit)
  }
  robust <- sapply(paste0("hc", 0:3), \(kind) errors(vcovHC(fit, toupper(kind))), simplify = FALSE)
  list(
    coef = unname(coef(fit)),
    stderr = c(list(classical = errors(shown$cov.scaled)), robust, clustered(fit)),
    p_value = unname(coef(shown)[, 4]),
    statistics = modifyList(statistics, as.list(more))
  )
}

negative_binomial_answer <- function() {
  fit <- suppressWarnings(MASS::glm.nb(formula, table, control = tight))
  for (again in 1:20) {
    theta <- suppressWarnings(MASS::theta.ml(fit$y, fitted(fit), limit = 100, eps = 1e-13))
    fit <- glm(formula, MASS::negative.binomial(theta), table, start = coef(fit), control = tight)
  }
  likelihood <- sum(dnbinom(fit$y, size = theta, mu = fitted(fit), log = TRUE))
  aic <- 2 * (length(coef(fit)) + 1) - 2 * likelihood
  more <- list(theta = as.numeric(theta), log_likelihood = likelihood, aic = aic)
  glm_answer(MASS::negative.binomial(theta), dispersion = 1, more)
}

firth_answer <- function() {
  library(logistf)
  close <- list(maxit = 5000, lconv = 1e-12, xconv = 1e-12)
  fit <- logistf(
    formula, table,
    control = do.call(logistf.control, c(close, gconv = 1e-11)),
    plcontrol = do.call(logistpl.control, c(close, maxstep = 0.2))
  )
  list(
    coef = unname(coef(fit)), stderr = list(classical = errors(vcov(fit))),
    p_value = unname(fit$prob), ci_low = unname(fit$ci.lower), ci_high = unname(fit$ci.upper),
    statistics = list(lr_statistic = 2 * abs(unname(diff(fit$loglik))))
  )
}

multinomial_answer <- function() {
  fit <- nnet::multinom(formula, table, reltol = 0, abstol = 0, maxit = 5000, trace = FALSE, Hess = TRUE)
  list(
    coef = as.vector(t(coef(fit))), stderr = list(classical = errors(vcov(fit))),
    statistics = list(deviance = deviance(fit), aic = AIC(fit)),
    tolerance = 1e-5  # its quasi-Newton search gets no closer
  )
}

huber_answer <- function() {
  fit <- MASS::rlm(formula, table, weights = .w, acc = 1e-14, maxit = 5000)
  list(
    coef = unname(coef(fit)),
    stderr = c(list(classical = unname(coef(summary(fit))[, 2])), clustered(fit)),
    statistics = list(scale = fit$s)
  )
}

quantile_answer <- function() {
  tau <- if (is.null(options$quantile)) 0.5 else options$quantile
  fit <- quantreg::rq(formula, tau, table, weights = .w)
  shown <- unname(coef(suppressWarnings(summary(fit, se = "nid"))))
  list(
    coef = shown[, 1], stderr = list(classical = shown[, 2]), statistics = list(quantile = tau)
  )
}

answer <- switch(options$family,
  poisson = glm_answer(poisson()),
  gamma = glm_answer(Gamma("log")),
  tweedie = glm_answer(statmod::tweedie(options$power, link.power = 0)),
  probit = glm_answer(binomial("probit")),
  logistic = if (isTRUE(options$firth)) firth_answer() else glm_answer(binomial()),
  "negative-binomial" = negative_binomial_answer(),
  multinomial = multinomial_answer(),
  huber = huber_answer(),
  quantile = quantile_answer()
)
cat(toJSON(answer, digits = I(15), auto_unbox = TRUE))
