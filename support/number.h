/* Numbers as text, whatever locale the host program has set. */
#pragma once

#include "support/util.h"

/* Like strtod. */
double number_read_double(const char *text, const char **end);
/* The shortest "d.ddde+dd" form that reads back as `value`. */
void number_write_double(char *buffer, size_t size, double value);
/* Like "%.*g". */
void number_write_rounded(char *buffer, size_t size, double value, int digits);
/* Reads all of `text` as a whole number that fits in `bits` bits, signed or not. */
bool number_read_integer(const char *text, unsigned bits, int64_t *value);
