/* These work in long double, whose extra bits absorb the errors of plain methods. */
#include "cpu/special.h"

#include <math.h>
#include <stdbool.h>

#define PI 3.14159265358979323846264338327950288L
#define ROOT_OF_PI 1.77245385090551602729816748334114518L

double special_sin_of_half_turns(double x) {
    double reduced = remainder(x, 2);
    if (fabs(reduced) > 0.5)
        reduced = copysign(1, reduced) - reduced;
    return reduced == 0 ? copysign(0, x) : (double)sinl(PI * reduced);
}

double special_cos_of_half_turns(double x) { return (double)sinl(PI * (0.5L - fabs(remainder(x, 2)))); }

static long double scaled_erfc_long(long double x) {
    if (x < 30)
        return expl(x * x) * erfcl(x);
    long double fraction = x;
    for (int k = 20; k > 0; k--)
        fraction = x + k / (2 * fraction);
    return 1 / (ROOT_OF_PI * fraction);
}

double special_scaled_erfc(double x) { return (double)scaled_erfc_long(x); }

enum { NEWTON_STEPS = 8 };

/* For |y| <= 1/2. */
static double invert_near_zero(long double y) {
    long double x = y * ROOT_OF_PI / 2;
    for (int i = 0; i < NEWTON_STEPS && x != 0; i++)
        x -= (erfl(x) - y) * ROOT_OF_PI / 2 * expl(x * x);
    return (double)x;
}

/* For y <= 1/2. The logarithm of erfc is nearly a parabola, which suits Newton's method. */
static double invert_tail(long double y) {
    if (y <= 0)
        return y == 0 ? INFINITY : NAN;
    const long double logarithm = logl(y);
    long double x = sqrtl(-logarithm);
    for (int i = 0; i < NEWTON_STEPS; i++) {
        long double scaled = scaled_erfc_long(x);
        x += (logl(scaled) - x * x - logarithm) * scaled * ROOT_OF_PI / 2;
    }
    return (double)x;
}

double special_inverse_erf(double x) {
    return fabs(x) > 0.5 ? copysign(invert_tail(1 - fabs(x)), x) : invert_near_zero(x);
}

double special_inverse_erfc(double x) {
    return x < 0.5 ? invert_tail(x) : x > 1.5 ? -invert_tail(2 - x) : invert_near_zero(1 - x);
}

double special_bessel_i(int order, double x) {
    if (!(fabs(x) < 720))
        return order ? x * INFINITY : fabs(x) * INFINITY;
    const long double half = (long double)x / 2;
    long double term = order ? half : 1, total = term;
    for (int k = 1; fabsl(term) > fabsl(total) * 0x1p-66L; k++) {
        term *= half * half / k / (k + order);
        total += term;
    }
    return (double)total;
}
