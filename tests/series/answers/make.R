# Writes an unbalanced, shuffled panel, and fixest's fits with lags of it. Run it in this folder.
suppressMessages({library(jsonlite); library(fixest)})
setFixest_notes(FALSE)
set.seed(4)

panel <- expand.grid(firm = 1:25, year = 2001:2018)
panel$x <- round(rexp(nrow(panel)) + 0.2, 3)
panel$y <- round(panel$x + panel$firm / 10 + rnorm(nrow(panel)), 3)
panel <- panel[sample(nrow(panel), 340), ]
panel$x[sample(340, 12)] <- NA
write.csv(panel, "panel.csv", row.names = FALSE, na = "")

cases <- list(
  "y ~ lag(x) + lag(y, 2)" = y ~ l(x, 1) + l(y, 2),
  "y ~ lag(x, 0:3)" = y ~ l(x, 0:3),
  "diff(y) ~ diff(x) + lag(log(x))" = d(y) ~ d(x) + l(log(x), 1),
  "y ~ lag(y) + diff(x, 2) | firm" = y ~ l(y, 1) + d(x, 2) | firm
)
answers <- lapply(cases, function(formula) {
  fit <- feols(formula, panel, panel.id = ~ firm + year, vcov = "iid", fixef.rm = "singleton")
  list(coef = unname(coef(fit)), stderr = unname(se(fit)), rows = unbox(nobs(fit)))
})
write_json(answers, "answers.json", digits = NA, pretty = TRUE)
