#include "tests/fuzz/fuzz.h"

#include "support/random.h"

#include <ctype.h>

typedef struct {
    char *bytes;
    size_t size, capacity;
    uint64_t random;
} Mutant;

typedef struct {
    size_t start, length;
} Range;

enum { LONGEST_PIECE = 400 };

static size_t below(Mutant *text, size_t limit) { return random_bits(&text->random) % limit; }
#define ANY_OF(text, choices) (choices)[below(text, COUNT_OF(choices))]

static void replace(Mutant *text, Range range, const char *with) {
    const size_t length = strlen(with), end = range.start + range.length;
    if (text->size - range.length + length > text->capacity)
        return;
    memmove(text->bytes + range.start + length, text->bytes + end, text->size - end);
    for (size_t i = 0; i < length; i++)
        text->bytes[range.start + i] = with[i];
    text->size += length - range.length;
}

static int is_in_name(int c) { return isalnum(c) || c == '_' || c == '.' || c == '%'; }
static int is_in_line(int c) { return c != '\n'; }

/* The first run of `belongs` that reaches past `place`. */
static Range run_at(const Mutant *text, size_t place, int (*belongs)(int)) {
    const unsigned char *bytes = (const unsigned char *)text->bytes;
    while (place < text->size && !belongs(bytes[place]))
        place++;
    size_t start = place, end = place;
    while (start > 0 && belongs(bytes[start - 1]))
        start--;
    while (end < text->size && belongs(bytes[end]))
        end++;
    return (Range){start, end - start};
}

static Range some_run(Mutant *text, int (*belongs)(int)) {
    return run_at(text, below(text, text->size + 1), belongs);
}

static const char *copy_of(const Mutant *text, Range range, char copy[LONGEST_PIECE]) {
    const size_t length = MIN(range.length, LONGEST_PIECE - 1U);
    copy[length] = '\0';
    return memcpy(copy, text->bytes + range.start, length);
}

/* Changing every mention of a side or a type often leaves the kernel well typed. */
static void replace_all(Mutant *text, const char *old, const char *with) {
    for (size_t place = 0; *old && place < text->size; place += strlen(with)) {
        const char *found = memmem(text->bytes + place, text->size - place, old, strlen(old));
        if (!found)
            return;
        place = (size_t)(found - text->bytes);
        replace(text, (Range){place, strlen(old)}, with);
    }
}

static const char *some_number(Mutant *text) {
    static const char *const numbers[] = {"0",
                                          "1",
                                          "2",
                                          "3",
                                          "4",
                                          "8",
                                          "16",
                                          "32",
                                          "64",
                                          "255",
                                          "1024",
                                          "65536",
                                          "1048576",
                                          "-1",
                                          "-2",
                                          "2147483647",
                                          "-2147483648",
                                          "4294967296",
                                          "4611686018427387904",
                                          "9223372036854775807",
                                          "-9223372036854775808"};
    return ANY_OF(text, numbers);
}

/* The first `sought` from some place on, or an empty range at the end. */
static Range find_some(Mutant *text, const char *sought) {
    const size_t place = below(text, text->size + 1);
    const char *found = memmem(text->bytes + place, text->size - place, sought, strlen(sought));
    return found ? (Range){(size_t)(found - text->bytes), strlen(sought)} : (Range){text->size, 0};
}

static void change_number(Mutant *text) {
    static const char *const introductions[] = {"constant ", "dense<", "= ", ": ", "[", ", "};
    const Range before = find_some(text, ANY_OF(text, introductions));
    replace(text, run_at(text, before.start + before.length, isdigit), some_number(text));
}

static void change_side(Mutant *text) {
    static const char *const forms[] = {"<%ux", "x%ux", "end = %u "};
    const unsigned old = 1U << below(text, 8), side = 1U << below(text, 8);
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        char from[32], to[32];
        snprintf(from, sizeof from, forms[i], old);
        snprintf(to, sizeof to, forms[i], side);
        replace_all(text, from, to);
    }
}

static void change_type(Mutant *text) {
    static const char *const types[] = {"i1",  "i8",  "i16",    "i32",      "i64",          "f16",
                                        "f32", "f64", "f8E5M2", "f8E4M3FN", "!tt.ptr<f32>", "bf16"};
    const char *old = ANY_OF(text, types), *type = ANY_OF(text, types);
    if (below(text, 2))
        replace_all(text, old, type);
    else
        replace(text, find_some(text, old), type);
}

static void change_operand(Mutant *text) {
    char name[LONGEST_PIECE];
    const size_t place = find_some(text, below(text, 2) ? ", %" : "%").start;
    const char *earlier =
        memchr(text->bytes + below(text, place + 1) / 4 + place / 4 * 3, '%', text->size - place);
    if (earlier)
        replace(text, run_at(text, place, is_in_name),
                copy_of(text, run_at(text, (size_t)(earlier - text->bytes), is_in_name), name));
}

/* To another with the same syntax. */
static void change_op(Mutant *text) {
    for (unsigned tries = 0; tries < 200; tries++) {
        const IrOpInfo *old = &ANY_OF(text, IR_OPS), *other = &ANY_OF(text, IR_OPS);
        const bool is_alike = old->syntax && other->syntax && same_text(old->syntax, other->syntax);
        const Range range = is_alike ? find_some(text, old->name) : (Range){0};
        if (range.length) {
            replace(text, range, other->name);
            return;
        }
    }
}

static void change_word(Mutant *text) {
    static const char *const escapes[] = {"\\1B[2J", "\\u001b[2J", "\\\\u009b",
                                          "\x1b[2J", "../",        "</script>"};
    char word[LONGEST_PIECE];
    const Range range = some_run(text, is_in_name);
    replace(text, range,
            below(text, 8) ? copy_of(text, some_run(text, is_in_name), word) : ANY_OF(text, escapes));
}

static void change_line(Mutant *text) {
    char line[LONGEST_PIECE + 1] = "\n";
    const Range range = some_run(text, is_in_line);
    copy_of(text, some_run(text, is_in_line), line + 1);
    if (below(text, 2))
        replace(text, range, "");
    else
        replace(text, (Range){range.start + range.length, 0}, line);
}

size_t mutate_text(uint8_t *text, size_t size, size_t capacity, unsigned seed) {
    static void (*const changes[])(Mutant *) = {change_number,  change_number, change_side, change_type,
                                                change_operand, change_op,     change_word, change_line};
    Mutant edited = {(char *)text, size, capacity, seed};
    if (size > capacity || below(&edited, 6) == 0)
        return LLVMFuzzerMutate(text, size, capacity);
    ANY_OF(&edited, changes)(&edited);
    return edited.size;
}
