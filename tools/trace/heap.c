/* An array is its length, a byte for its form, and then one of:
 * - form 0: runs of equal differences, each a length and a difference. The first word is left out, so a tile
 *   of addresses is stored once wherever it moves.
 * - form 1 to 4: that many of the top bytes of each word, as narrow floats leave the others zero. */
#include "tools/trace/heap.h"

#include <stdlib.h>

enum { FORM_RUNS = 0, WORD_BYTES = 4, SLACK_BYTES = 32 };

typedef struct {
    const int64_t *numbers;
    uint32_t count;
    unsigned shift;
} Words;

static uint32_t word_at(Words words, uint32_t index) {
    return (uint32_t)((uint64_t)words.numbers[index] >> words.shift);
}

static uint8_t *put_varint(uint8_t *at, uint32_t value) {
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

/* NULL if they take more than `limit` bytes. */
static uint8_t *put_runs(uint8_t *at, Words words, size_t limit) {
    const uint8_t *end = at + limit;
    *at++ = FORM_RUNS;
    for (uint32_t first = 1, next; first < words.count && at <= end; first = next) {
        const uint32_t difference = word_at(words, first) - word_at(words, first - 1);
        for (next = first + 1; next < words.count; next++)
            if (word_at(words, next) - word_at(words, next - 1) != difference)
                break;
        at = put_varint(put_varint(at, next - first), difference << 1 ^ (0U - (difference >> 31)));
    }
    return at <= end ? at : NULL;
}

static uint8_t *put_top_bytes(uint8_t *at, Words words, unsigned bytes) {
    *at++ = (uint8_t)bytes;
    for (uint32_t i = 0; i < words.count; i++, at += bytes) {
        const uint32_t top = word_at(words, i) >> 8 * (WORD_BYTES - bytes);
        memcpy(at, &top, sizeof top);
    }
    return at;
}

static bool make_room(Heap *heap, size_t bytes) {
    if (heap->size + bytes <= heap->capacity)
        return true;
    const size_t capacity = 2 * (heap->size + bytes);
    uint8_t *larger = capacity <= UINT32_MAX ? realloc(heap->bytes, capacity) : NULL;
    heap->has_failed |= !larger;
    if (larger) {
        heap->bytes = larger;
        heap->capacity = capacity;
    }
    return larger != NULL;
}

/* Keeps the `size` bytes that follow the heap's end, unless it has their equal. Returns where they start. */
static uint32_t keep(Heap *heap, size_t size) {
    enum { HASHED_BYTES = 2048 };
    const uint8_t *fresh = heap->bytes + heap->size;
    const size_t hashed = MIN(size, (size_t)HASHED_BYTES);
    const uint64_t hash = hash_bytes(hash_bytes(size, fresh, hashed), fresh + size - hashed, hashed);
    uint32_t *start = &heap->recent[hash % HEAP_SLOTS];
    if (*start + size > heap->size || memcmp(heap->bytes + *start, fresh, size) != 0) {
        *start = (uint32_t)heap->size;
        heap->size += size;
    }
    return *start;
}

static void add_words(Heap *heap, Words words, uint32_t used_bits, json_t *reference) {
    if (!make_room(heap, (size_t)words.count * WORD_BYTES + SLACK_BYTES))
        return;
    const unsigned bytes = WORD_BYTES - (unsigned)__builtin_ctz(used_bits | 1U << 31) / 8;
    uint8_t *start = heap->bytes + heap->size, *body = put_varint(start, words.count);
    const uint8_t *end = put_runs(body, words, (size_t)words.count * bytes);
    const uint32_t first = end ? word_at(words, 0) : 0;
    end = end ? end : put_top_bytes(body, words, bytes);
    json_array_append_new(reference, json_integer(keep(heap, (size_t)(end - start))));
    json_array_append_new(reference, json_integer((int32_t)first));
}

json_t *heap_add(Heap *heap, const int64_t *numbers, uint32_t count) {
    uint64_t used_bits = 0, beyond_low = 0;
    for (uint32_t i = 0; i < count; i++) {
        used_bits |= (uint64_t)numbers[i];
        beyond_low |= (uint64_t)numbers[i] + (1U << 31);
    }
    json_t *reference = json_array();
    add_words(heap, (Words){numbers, count, 0}, (uint32_t)used_bits, reference);
    if (beyond_low >> 32)
        add_words(heap, (Words){numbers, count, 32}, (uint32_t)(used_bits >> 32), reference);
    return reference;
}

void heap_print_base64(FILE *out, const Heap *heap) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char text[4096];
    for (size_t done = 0; done < heap->size;) {
        size_t length = 0;
        for (; done < heap->size && length < sizeof text; done += 3) {
            uint32_t group = 0; /* the last is filled with zeros, which no array reaches */
            for (size_t i = done; i < done + 3; i++)
                group = group << 8 | (i < heap->size ? heap->bytes[i] : 0);
            for (int shift = 18; shift >= 0; shift -= 6)
                text[length++] = digits[group >> shift & 63];
        }
        fwrite(text, 1, length, out);
    }
}
