/* The private face that the Python package uses. */
#include "include/adapter.h"

#include "session/model/triton_compiler.h"
#include "session/session.h"
#include "support/os.h"

int adapter_open_memory_file(const char *name) { return os_open_memory_file(name); }

void adapter_set_triton_compiler(char *(*compile)(const char *request)) {
    model_set_triton_compiler(compile);
}

char *adapter_describe_target(const char *name) {
    const Target *target = name ? target_named(name) : target_default();
    if (!target)
        return NULL;
    json_t *row = json_pack("{ss}", "name", target->card.name);
    int failures = 0;
#define NUMBER(owner, field) failures += json_object_set_new(row, #field, json_integer((owner).field))
#define FLAG(field) failures += json_object_set_new(row, #field, json_boolean(target->field))
    NUMBER(*target, capability);
    NUMBER(*target, shared_kib);
    NUMBER(*target, reserved_shared_kib);
    NUMBER(*target, threads_per_multiprocessor);
    NUMBER(*target, programs_per_multiprocessor);
    NUMBER(*target, tensor_memory_columns);
    NUMBER(target->card, multiprocessors);
    NUMBER(target->card, memory_mib);
    NUMBER(target->card, l2_kib);
    NUMBER(target->card, clock_mhz);
    NUMBER(target->card, memory_clock_mhz);
    NUMBER(target->card, memory_bus_bits);
    FLAG(has_tf32);
    FLAG(has_bf16_mma);
    FLAG(has_fp8);
    FLAG(has_tma);
    FLAG(has_clusters);
    char *text = failures ? NULL : json_dumps(row, JSON_COMPACT);
    json_decref(row);
    return text;
}
