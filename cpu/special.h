/* The functions of libdevice that the C library lacks. Each is good to a few ULPs of float64. */
#pragma once

double special_sin_of_half_turns(double x);
double special_cos_of_half_turns(double x);
double special_inverse_erf(double x);
double special_inverse_erfc(double x);
/* exp(x * x) * erfc(x) */
double special_scaled_erfc(double x);
/* The modified Bessel function of the first kind, of order 0 or 1. */
double special_bessel_i(int order, double x);
