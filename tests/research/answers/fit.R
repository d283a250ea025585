# Fits one case of make.py, and prints lmerTest's, car's and emmeans's answers as JSON.
suppressMessages({library(jsonlite); library(lmerTest); library(emmeans)})
emm_options(lmer.df = "satterthwaite", lmerTest.limit = 1e6, msg.interaction = FALSE)

arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1], na.strings = "", stringsAsFactors = TRUE)
case <- fromJSON(arguments[2], simplifyVector = FALSE)
given <- case$options
if (!is.null(given$where)) table <- table[eval(parse(text = given$where), table), ]
table$w <- if (is.null(given$weights)) 1 else table[[given$weights]]

fitted <- function(formula) {
  settings <- list(as.formula(formula), table, weights = quote(w))
  if (grepl("|", formula, fixed = TRUE)) {
    control <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
    suppressMessages(do.call(lmer, c(settings, REML = is.null(given$ml), control = list(control))))
  } else if (is.null(given$family)) {
    do.call(lm, settings)
  } else {
    family <- if (given$family == "logistic") "binomial" else given$family
    do.call(glm, c(settings, family = family, epsilon = 1e-14))
  }
}

tests <- function(fit, type) {
  found <- if (inherits(fit, "glm")) car::Anova(fit, type = type, test.statistic = "Wald")
    else if (is.null(given$se)) car::Anova(fit, type = type)
    else car::Anova(fit, type = type, white.adjust = given$se)
  found <- found[!rownames(found) %in% c("(Intercept)", "Residuals"), ]
  unname(lapply(rownames(found), function(name) {
    row <- as.list(found[name, ])
    list(name = name, df = row$Df, f = row[["F value"]] %||% row[["F"]], chi_square = row$Chisq,
         sum_sq = row[["Sum Sq"]], p_value = row[[length(row)]])
  }))
}

means <- function(columns) {
  covariance <- if (is.null(given$se)) list() else list(vcov. = car::hccm(fit, given$se))
  grid <- do.call(emmeans, c(list(fit, columns[[1]], by = unlist(columns[-1]), data = na.omit(table)), covariance))
  figures <- function(found, kept) unname(as.matrix(found[, (ncol(found) - kept + 1):ncol(found)]))
  list(means = figures(summary(grid), 5),
       pairs = figures(summary(pairs(grid), infer = TRUE, adjust = "tukey"), 7))
}

if (is.null(case$formulas)) {
  fit <- fitted(given$formula)
  found <- list(means = suppressMessages(lapply(case$columns, means)))
  if (inherits(fit, "merMod")) {
    found$terms <- unname(coef(summary(fit))[, 1:3, drop = FALSE])
    found$random <- unname(lapply(VarCorr(fit), function(v) {
      list(sd = I(unname(attr(v, "stddev"))), corr = unname(attr(v, "correlation")))
    }))
    found$residual_sd <- sigma(fit)
    found$log_likelihood <- as.numeric(logLik(fit))
    found$predictions <- unname(head(predict(fit)))
    found$denominators <- I(suppressMessages(anova(fit, type = 3))$DenDF)
  }
  if (!grepl("~ 1", given$formula)) {
    found$type_2 <- suppressMessages(tests(fit, type = 2))
    options(contrasts = c("contr.sum", "contr.poly"))
    found$type_3 <- tryCatch(tests(fitted(given$formula), type = 3), error = function(e) NULL)
  }
} else {
  small <- fitted(case$formulas[[1]])
  large <- fitted(case$formulas[[2]])
  both <- if (inherits(large, "merMod")) suppressMessages(anova(large, small)) else anova(small, large)
  row <- as.list(both[2, ])
  found <- list(df = row$Df, statistic = row[["F"]] %||% row$Chisq %||% row$Deviance,
                p_value = row[[length(row)]])
}
cat(toJSON(found, digits = I(10), auto_unbox = TRUE, na = "null", null = "null"))
