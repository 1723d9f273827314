#include "support/number.h"

#include "support/element.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

static locale_t enter_c_locale(void) { return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0)); }

static void leave_c_locale(locale_t previous) {
    locale_t c_locale = uselocale(previous);
    if (c_locale != previous)
        freelocale(c_locale);
}

double number_read_double(const char *text, const char **end) {
    locale_t previous = enter_c_locale();
    char *stop;
    double value = strtod(text, &stop);
    leave_c_locale(previous);
    if (end)
        *end = stop;
    return value;
}

void number_write_double(char *buffer, size_t size, double value) {
    locale_t previous = enter_c_locale();
    for (int digits = 1; digits <= 16; digits++) {
        snprintf(buffer, size, "%.*e", digits, value);
        if (strtod(buffer, NULL) == value)
            break;
    }
    leave_c_locale(previous);
}

void number_write_rounded(char *buffer, size_t size, double value, int digits) {
    locale_t previous = enter_c_locale();
    snprintf(buffer, size, "%.*g", digits, value);
    leave_c_locale(previous);
}

bool number_read_integer(const char *text, unsigned bits, int64_t *value) {
    bool negative = *text == '-';
    const char *digits = text + (negative || *text == '+');
    if (!isdigit((unsigned char)*digits))
        return false;
    char *end;
    errno = 0;
    uint64_t magnitude = strtoull(digits, &end, starts_with(digits, "0x") ? 16 : 10);
    uint64_t largest = negative ? (uint64_t)1 << (bits - 1) : zero_extend(UINT64_MAX, bits);
    *value = sign_extend(negative ? 0 - magnitude : magnitude, bits);
    return !errno && !*end && magnitude <= largest;
}
