# Writes mgcv.json: mgcv's fits of smooth curves, with the knots and the penalty of spline(x).
# Run it in this folder. The rows come from a formula that the tests repeat, so none is kept.
suppressMessages({library(jsonlite); library(mgcv)})

i <- 1:300
noise <- function(turn) (sin(i + 1000 * turn) * 43758.5453) %% 1
rows <- data.frame(x = ((i * sqrt(2)) %% 1) ^ 1.5, z = noise(1), w = 1 + i %% 3, firm = i %% 25)
rows$t <- rows$x + noise(2)
u <- noise(3)
eta <- with(rows, 1.5 * sin(6 * x) + 4 * (z - 0.5) ^ 2 + 0.5 * t + 0.4 * sin(firm))
rows$linear <- eta + (0.3 + rows$x) * qnorm(u)
rows$poisson <- qpois(u, exp(eta))
rows$logistic <- as.numeric(u < plogis(2 * eta - 2))
at <- data.frame(x = c(-0.1, 0.02, 0.2, 0.45, 0.7, 0.98, 1.1), z = c(0.5, 0.9, 0.1, 0.3, 0, 0.7, 1), t = 1)
knots <- lapply(rows[c("x", "z")], quantile, probs = seq(0, 1, length.out = 20), names = FALSE)
families <- list(linear = gaussian(), poisson = poisson(), logistic = binomial())

# vcov(sandwich = TRUE) leaves out prior weights and has no clusters, so its formula is repeated
# here, and checked against it where it applies. Vp - Ve is the bias of smoothing.
covariances <- function(fit) {
  n <- nrow(rows)
  spare <- n - sum(fit$edf)
  scores <- model.matrix(fit) * fit$prior.weights * (fit$y - fitted(fit)) / fit$sig2
  around <- function(meat) fit$Vp %*% meat %*% fit$Vp + fit$Vp - fit$Ve
  hc1 <- around(crossprod(scores) * n / spare)
  if (all(fit$prior.weights == 1)) stopifnot(all.equal(hc1, vcov(fit, sandwich = TRUE), check.attributes = FALSE))
  sums <- rowsum(scores, rows$firm)
  list(
    classical = fit$Vp, hc0 = around(crossprod(scores)), hc1 = hc1,
    hc3 = around(crossprod(scores / (1 - fit$hat))),
    cluster = around(crossprod(sums) * nrow(sums) / (nrow(sums) - 1) * (n - 1) / spare)
  )
}

# mgcv's test at a whole rank (type 1), of the curve less its mean under the working weights.
flatness <- function(smooth, fit, covariance) {
  own <- smooth$first.para:smooth$last.para
  x <- model.matrix(fit)[, own]
  x <- sqrt(fit$weights) * sweep(x, 2, colSums(fit$weights * x) / sum(fit$weights))
  test <- mgcv:::testStat(coef(fit)[own], x, covariance[own, own], sum(fit$edf1[own]), type = 1)
  list(statistic = test$stat / test$rank, df = test$rank)
}

answer <- function(family, curves, weighted = FALSE) {
  rows$.w <- if (weighted) rows$w else 1
  formula <- reformulate(c("t", sprintf("s(%s, bs = 'cr', k = 20)", curves)), family)
  fitted_by <- function(fitter, ...) {
    fitter(formula, families[[family]], rows, weights = .w, knots = knots[curves], ...)
  }
  # bam applies REML to each step's least-squares problem, as leastwise does. gam applies it to
  # Laplace's approximation, which is the same for a linear model and near it for the others.
  tight <- gam.control(epsilon = 1e-12, newton = list(conv.tol = 1e-10))
  usual <- fitted_by(gam, method = "REML", control = tight)
  fit <- fitted_by(gam, sp = fitted_by(bam, method = "fREML", control = tight)$sp, control = tight)
  new <- predict(fit, at, type = "lpmatrix")
  shown <- summary(usual)$s.table
  list(
    family = family, curves = I(curves), weighted = weighted,
    eta = unname(drop(new %*% coef(fit))), slope = coef(fit)[["t"]], edf = I(unname(summary(fit)$edf)),
    errors = lapply(covariances(fit), function(covariance) list(
      eta = unname(sqrt(rowSums(new %*% covariance * new))), slope = sqrt(covariance[2, 2]),
      tests = lapply(fit$smooth, flatness, fit, covariance)
    )),
    gam = list(
      eta = as.vector(predict(usual, at)), edf = I(unname(shown[, "edf"])),
      wald = I(unname(shown[, 3] * if (family == "linear") shown[, "Ref.df"] else 1))
    )
  )
}

cases <- list(
  answer("linear", "x"), answer("linear", c("x", "z")), answer("linear", "x", weighted = TRUE),
  answer("poisson", "x"), answer("poisson", c("x", "z")), answer("poisson", "x", weighted = TRUE),
  answer("logistic", "x"), answer("logistic", c("x", "z"))
)
lines <- sapply(cases, toJSON, digits = I(8), auto_unbox = TRUE)
writeLines(c(sprintf('{"at":%s,"cases":[', toJSON(as.list(at))), paste(lines, collapse = ",\n"), "]}"), "mgcv.json")
