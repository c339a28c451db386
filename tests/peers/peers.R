# R's answers. recipe.py runs this in a folder that holds the inputs, and PLINK's matrices and dosages.
suppressPackageStartupMessages(library(MendelianRandomization))

input <- function(name, ...) read.delim(paste0(name, ".tsv"), ...)
summary_data <- function(name, ...) {
  with(input(name), mr_input(beta_exposure, se_exposure, beta_outcome, se_outcome, ...))
}
estimate <- function(fit) list(estimate = fit@Estimate, se = fit@StdError)
with_q <- function(fit) c(estimate(fit), q = fit@Heter.Stat[1], p = fit@Heter.Stat[2])
egger <- function(fit) {
  list(estimate = fit@Estimate, se = fit@StdError.Est, intercept = fit@Intercept, intercept_se = fit@StdError.Int)
}
regressions <- function(data) {
  list(
    ivw_fixed = with_q(mr_ivw(data, model = "fixed")),
    ivw_random = with_q(mr_ivw(data, model = "random")),
    egger = egger(mr_egger(data))
  )
}

independent <- function(name) {
  data <- summary_data(name)
  c(regressions(data), list(
    i2_gx = mr_egger(data)@I.sq,
    debiased_ivw = estimate(mr_divw(data)),
    median = estimate(mr_median(data, iterations = 20000))
  ))
}
mr <- sapply(c("clean", "directional", "weak"), independent, simplify = FALSE)
for (name in c("clean", "directional")) mr[[name]]$mode <- estimate(mr_mbe(summary_data(name), iterations = 20000))
correlated <- summary_data("correlated", correlation = unname(as.matrix(input("correlated_ld", row.names = 1))))
mr$correlated <- regressions(correlated)

# mr_maxlik searches over every variant's true effect too, which BFGS does more precisely than its default.
likelihood <- function(data, correlations) {
  lapply(correlations, function(rho) {
    fit <- function(model) mr_maxlik(data, model = model, psi = rho, method = "BFGS")
    list(rho = rho, fixed = with_q(fit("fixed")), random = with_q(fit("random")))
  })
}
mle <- list(few = likelihood(summary_data("few"), c(0, -0.3, 0.4)), correlated = likelihood(correlated, 0))

several <- with(input("several"), mr_mvinput(
  cbind(beta_x1, beta_x2, beta_x3), cbind(se_x1, se_x2, se_x3), beta_outcome, se_outcome
))
multivariable <- list(ivw = estimate(mr_mvivw(several, model = "random")), egger = egger(mr_mvegger(several)))

studies <- input("studies")
each <- sapply(split(studies, studies$study), function(rows) {
  unlist(estimate(with(rows, mr_ivw(mr_input(beta_exposure, se_exposure, beta_outcome, se_outcome), model = "fixed"))))
})
pooled <- function(method) {
  fit <- metafor::rma(each[1, ], sei = each[2, ], method = method)
  list(estimate = fit$b[1], se = fit$se, tau = sqrt(fit$tau2), q = fit$QE, q_p = fit$QEp, i2 = fit$I2 / 100)
}
meta <- list(ivw = each[1, ], ivw_se = each[2, ], fixed = pooled("EE"), random = pooled("DL"))

design <- with(input("covariates"), cbind(1, age, smoker))
grm <- function(name) as.matrix(read.table(paste0(name, ".rel")))
reml <- function(grms) {
  fit <- gaston::lmm.aireml(input("traits")$height, design, grms, eps = 1e-8, verbose = FALSE)
  list(
    variances = c(fit$tau, fit$sigma2), log_likelihood = fit$logL, fixed_effects = fit$BLUP_beta,
    fixed_effects_se = sqrt(diag(fit$varbeta)), genetic_values = round(fit$BLUP_omega, 6)
  )
}
gaston <- list(one = reml(grm("standard")), two = reml(list(grm("first"), grm("second"))))
gaston$two$fixed_effects_se <- NULL # gaston gives these for one GRM only.

dosages <- read.table("plink.raw", header = TRUE)[-(1:6)]
disease <- input("traits")$disease == 2
logistic <- sapply(unname(dosages), function(dosage) {
  fit <- glm(disease ~ 0 + dosage + design, binomial)
  # The SE comes from the weights of the step before last, so start again from the maximum.
  coef(summary(update(fit, start = coef(fit))))["dosage", ]
})
logistic <- list(beta = logistic[1, ], se = logistic[2, ], p = logistic[4, ])

packages <- c("MendelianRandomization", "metafor", "gaston")
versions <- c(R = as.character(getRversion()), sapply(packages, function(name) as.character(packageVersion(name))))
jsonlite::write_json(
  list(
    versions = as.list(versions), mr = mr, mle = mle, multivariable = multivariable, meta = meta, gaston = gaston,
    logistic = logistic
  ),
  "r.json", auto_unbox = TRUE, digits = I(10)
)
