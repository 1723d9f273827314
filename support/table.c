#include "support/table.h"

typedef struct TableEntry {
    const void *key;
    size_t size;
    void *value;
} TableEntry;

static TableEntry *probe(const Table *table, const void *key, size_t size) {
    for (size_t i = hash_bytes(0, key, size);; i++) {
        TableEntry *entry = &table->entries[i & (table->capacity - 1)];
        if (!entry->key || (entry->size == size && memcmp(entry->key, key, size) == 0))
            return entry;
    }
}

static void grow(Arena *arena, Table *table) {
    Table larger = {.count = table->count, .capacity = MAX(table->capacity * 4, (size_t)16)};
    larger.entries = NEW_ARRAY(arena, TableEntry, larger.capacity);
    for (size_t i = 0; i < table->capacity; i++) {
        const TableEntry *entry = &table->entries[i];
        if (entry->key)
            *probe(&larger, entry->key, entry->size) = *entry;
    }
    *table = larger;
}

void *table_find(const Table *table, const void *key, size_t size) {
    return table->count ? probe(table, key, size)->value : NULL;
}

void **table_place(Arena *arena, Table *table, const void *key, size_t size) {
    if (table->count * 2 >= table->capacity)
        grow(arena, table);
    TableEntry *entry = probe(table, key, size);
    if (!entry->key) {
        *entry = (TableEntry){arena_copy(arena, key, size), size, NULL};
        table->count++;
    }
    return &entry->value;
}
