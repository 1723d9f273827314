/* Launches on disk: case files, bare IR with arguments given as text, and tensors as .npy files. */
#pragma once

#include "session/options.h"
#include "session/tensor.h"
#include "support/file.h"

#define CASE_FORMAT "tilesim-case/1"
#define MAX_TENSOR_FILE_BYTES ((size_t)64 << 30)

/* What each file format calls an element type. */
typedef struct {
    Element element;
    bool is_unsigned;
    const char *safetensors, *numpy; /* NumPy lacks some */
} StoredType;

/* Ends with a row whose `safetensors` is NULL. */
extern const StoredType CASE_STORED_TYPES[];
const StoredType *case_stored_type(Element element, bool is_unsigned);

/* Like file_read, but a large file that launch_read would refuse is refused by its start. */
bool launch_read_file(const char *path, Contents *contents, Diagnostic *error);
/* Reads a case or an IR file, whichever `contents` is. Unless it is NULL, `*kernel` must be freed after
 * `error` is reported; on success the launch owns it. */
bool launch_read(Contents contents, const char *path, const Options *options, Launch **launch,
                 Kernel **kernel, Diagnostic *error);
/* Writes `before` and the present contents of each buffer. */
bool case_write(const Launch *launch, const PlanSettings *settings, const char *observed_on, const char *path,
                Diagnostic *error);

/* `value` is a number, a .npy file or a generator. `name` may also be the argument's position. */
bool launch_set_from_text(Launch *launch, const char *name, const char *value, Diagnostic *error);
/* Gives a tensor argument a zeroed, contiguous buffer of its own, and returns that; or NULL. */
char *launch_new_tensor(Launch *launch, uint32_t argument, TensorView view, uint64_t *count,
                        Diagnostic *error);

bool npy_read(Contents contents, const char *path, Launch *launch, uint32_t argument, Diagnostic *error);
/* A format that NumPy lacks is widened to float32. `lane_at` gives the elements in row-major order. */
typedef struct {
    Element element;
    bool is_unsigned;
    uint32_t rank;
    const int64_t *shape;
    int64_t (*lane_at)(const void *context, uint64_t position);
    const void *context;
} NpyArray;
bool npy_write(const NpyArray *array, const char *path, Diagnostic *error);
/* One file for each tensor argument. */
bool launch_write_tensors(const Launch *launch, const char *folder, Diagnostic *error);
