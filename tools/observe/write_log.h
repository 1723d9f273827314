/* Who last wrote each place of a launch's buffers. */
#pragma once

#include "support/range_map.h"
#include "tools/observe/observer.h"

typedef struct {
    uint64_t program : 48, site : 16;
} WriteRecord;

typedef struct {
    RangeMap last, earlier;
    unsigned unit; /* the bytes of one place */
} BufferWrites;

typedef struct {
    Observer *observer;
    bool keeps_earlier; /* writers, and the number of writes */
    LIST(WriteRecord) records;
    BufferWrites *buffers;
} WriteLog;

typedef struct {
    const AccessSite *site; /* NULL if there was no such write */
    uint64_t program;
    uint32_t time; /* counts the log's accesses from 1 */
} WriteOrigin;

typedef struct {
    WriteOrigin last, earlier;
    uint32_t index; /* in the last one's block, if a place is one of its elements */
    uint32_t count; /* of writes; it stops growing at some large number */
} Writers;

/* Each buffer's places are bytes, until write_log_set_unit. */
WriteLog write_log_create(Observer *observer, bool keeps_earlier);
void write_log_set_unit(WriteLog *log, uint32_t buffer, unsigned unit);
/* The present access writes. The caller then notes each of its runs. */
void write_log_begin(WriteLog *log);
void write_log_note(WriteLog *log, MemoryRun run);
/* Lowers `*end`, unless that is NULL, so that all places up to it have the same writers. */
Writers write_log_find(const WriteLog *log, uint32_t buffer, uint64_t place, uint64_t *end);
