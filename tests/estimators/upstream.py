"""A pytest plugin that gives scikit-learn's own tests our classes. `make test-sklearn` uses it."""

import importlib

import pytest
import sklearn.linear_model

from leastwise import estimators

_PRIVATE = ("_base", "_coordinate_descent", "_glm", "_glm.glm", "_logistic", "_ridge")
_MODULES = [importlib.import_module(f"sklearn.linear_model.{name}") for name in _PRIVATE]
_swapped = pytest.MonkeyPatch()

# The tests that fail, under the kinds of difference that docs/moving.md lists.
DIFFERENCES = {
    "Convergence": """1d_multioutput_enet_and_multitask_enet_cv lasso_dual_gap logistic_cv n_iter
        1d_multioutput_lasso_and_multitask_lasso_cv logistic_cv_multinomial_score max_iter
        enet_coordinate_descent_raises_convergence lbfgs_solver_error zero_max_iter warm_start
        sparse_enet_coordinate_descent sparse_input_convergence_warning warm_start_convergence
        warm_start_convergence_with_regularizer_decrement liblinear_dual_random_state
        linalg_warning_with_newton_solver newton_cholesky_fallback_to_lbfgs lasso_alpha_warning
        lassoCV_does_not_set_precompute overridden_gram_matrix""",
    "Refusals": """check_input_false check_solver_option elasticnet_precompute_incorrect_gram
        large_sparse_matrix liblinear_multiclass_raises liblinear_with_large_values
        raises_value_error_if_positive_and_sparse ridge_fit_intercept_sparse_error
        ridge_fit_intercept_sparse_sag ridge_positive_error_test""",
    "Messages": """enet_l1_ratio enet_nonfinite_params glm_wrong_y_range lassocv_alphas_validation
        raises_value_error_if_sample_weights_greater_than_1d ridge_cv_individual_penalties
        ridge_individual_penalties ridgecv_alphas_validation ridgecv_alphas_zero
        ridgecv_store_cv_results l1_ratio_None_deprecated logisticregression_warns_with_n_jobs
        penalty_deprecated regularization_limits_ridge_gcv""",
    "Input": "enet_copy_X_False_check_input_False inplace_data_preprocessing",
    "Precision": "dtype_match dtype_match_cholesky enet_float_precision",
    "TweedieRegressor": "tweedie_link_argument tweedie_score",
    "Left out": """cv_estimators_reject_params_with_no_routing_enabled sparsify tweedie_link_auto
        glm_regression glm_regression_hstacked_X glm_regression_vstacked_X
        glm_regression_unpenalized glm_regression_unpenalized_hstacked_X
        glm_regression_unpenalized_vstacked_X logreg_predict_proba_multinomial
        logistic_regression_callback_fitted_estimator logistic_regression_callback_support
        logistic_regression_callback_support_warning""",
}


def pytest_collection():
    for module in (sklearn.linear_model, *_MODULES):
        for name in vars(module).keys() & estimators.__all__:
            _swapped.setattr(module, name, getattr(estimators, name))


def pytest_collection_modifyitems(items):
    """The tests have their imports by now. scikit-learn's other classes get their own back."""
    _swapped.undo()
    kinds = {f"test_{name}": kind for kind, names in DIFFERENCES.items() for name in names.split()}
    for item in items:
        if item.originalname in kinds:
            item.add_marker(pytest.mark.xfail(reason=kinds[item.originalname]))
