# Fits one case of make_ordinal.py with ordinal::clm, and prints the answer as JSON.
suppressMessages({library(jsonlite); library(ordinal)})
invisible(Sys.setlocale("LC_COLLATE", "C"))  # levels in code-point order

arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1], stringsAsFactors = TRUE)
options <- fromJSON(arguments[2])$options
formula <- as.formula(options$formula)
target <- all.vars(formula)[1]
classes <- if (is.null(options$classes)) sort(unique(table[[target]])) else options$classes
table[[target]] <- factor(table[[target]], classes, ordered = TRUE)
table$.w <- if (is.null(options$weights)) 1 else table[[options$weights]]

tight <- clm.control(gradTol = 1e-10, relTol = 1e-12, maxIter = 500, convergence = "silent")
fitted_by <- function(formula) clm(formula, data = table, weights = .w, control = tight)
fit <- fitted_by(formula)
offsets <- as.character(attr(terms(formula), "variables"))[-1][attr(terms(formula), "offset")]
null <- fitted_by(reformulate(c("1", offsets), target))

rows <- table[c(1, 30, 60), names(table) != target]
answer <- list(
  cuts = names(fit$alpha),
  coef = unname(coef(fit)),
  stderr = unname(coef(summary(fit))[, 2]),
  statistics = list(
    log_likelihood = fit$logLik, aic = AIC(fit), null_deviance = -2 * null$logLik,
    lr_statistic = 2 * (fit$logLik - null$logLik)
  ),
  own_class = unname(fitted(fit)[c(1, 30, 60)])
)
if (!length(offsets)) {  # which predict.clm leaves out for new rows
  shown <- suppressWarnings(predict(fit, rows, interval = TRUE))
  answer <- c(answer, lapply(list(probability = shown$fit, low = shown$lwr, high = shown$upr), unname))
}
cat(toJSON(answer, digits = I(12), auto_unbox = TRUE, na = "null"))
