# Writes answers.json: R's natural splines, how near mgcv comes to known curves, and its influence.
# Run it in this folder. The rows come from a formula that the tests repeat, so none is kept.
suppressMessages({library(jsonlite); library(mgcv); library(splines)})

scattered <- function(n, step) (seq_len(n) * step) %% 1
table <- function(n, turn) {
  list(x = scattered(n, sqrt(2)) ^ 1.5, u = (sin(seq_len(n) + 1000 * turn) * 43758.5453) %% 1)
}
curves <- list(wave = function(x) sin(6 * x), line = function(x) x - 0.5,
               bump = function(x) 2 * exp(-50 * (x - 0.4) ^ 2), root = function(x) sqrt(x + 0.02))
draw <- list(linear = function(u, f) f + 0.5 * qnorm(u), poisson = function(u, f) qpois(u, exp(f + 1)),
             logistic = function(u, f) as.numeric(u < plogis(f)))
families <- list(linear = gaussian(), poisson = poisson(), logistic = binomial())

smooth <- lapply(setNames(nm = names(families)), function(family) lapply(curves, function(f) {
  sqrt(mean(sapply(1:8, function(turn) {
    d <- table(400, turn)
    d$y <- draw[[family]](d$u, f(d$x))
    fit <- gam(y ~ s(x), families[[family]], d, method = "REML")
    mean((predict(fit) - f(d$x) - (family == "poisson")) ^ 2)
  })))
}))
d <- table(9000, 1)
d$x <- round(d$x, 4)
d$y <- draw$linear(d$u, curves$wave(d$x))
at <- c(-0.5, 0, 0.013, 0.3, 0.77, 1, 2)
natural <- lapply(setNames(nm = c(1, 2, 4, 9)), function(k) unname(predict(lm(y ~ ns(x, k), d), list(x = at))))
# With twelve values of x, both tools put a knot at each. The first row is raised.
pull <- lapply(families[c("linear", "poisson")], function(family) {
  d <- table(120, 1)
  d$x <- floor(12 * d$x)
  d$w <- 1 + (family$family == "gaussian") * seq_len(120) %% 3
  d$y <- draw[[if (family$family == "gaussian") "linear" else "poisson"]](d$u, sin(d$x / 2))
  d$y[1] <- d$y[1] + 12
  fit <- gam(y ~ s(x, bs = "cr", k = 12), family, d, weights = w, method = "REML")
  rows <- head(order(-cooks.distance(fit)), 5)
  list(leverage = influence(fit)[rows], cook = unname(cooks.distance(fit)[rows]))
})
write_json(list(smooth = smooth, at = at, natural = natural, influence = pull), "answers.json", digits = NA, auto_unbox = TRUE)
