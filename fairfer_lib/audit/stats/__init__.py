"""Gaps between groups' error rates, from labels for every test face or for some. Arrays in, tables out.

A tag such as (R1) names a formula, which is in the docstring of the module that implements it:

- (R1) to (R4) in ``ratios``, (R5) and (R6) in ``design_effects``, and (R7) and (R8) in ``limits``.
- (G1) to (G3) in ``limits``, (G4) to (G6) in ``gaps``, and (G7) in ``paired``.
- (S1) in ``stratified``.
- (L1) and (L2) in ``allocation``, (L3) in ``weights``, (L4) in ``rates``, (L5) in ``budget``, (L6) in
  ``alpha``, and (L7) to (L10) in ``advice``.

Start with ``rates``, which lists the estimator's steps. In a formula, ``sum_h`` is a sum over h, and Phi is
the normal distribution function. A letter that is defined again starts a new meaning. The formulas leave out
the guards: the code keeps denominators from zero, and rates and correlations within their ranges.
"""
