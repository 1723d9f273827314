/* The verb `run`. */
#include "session/case/case.h"
#include "session/executor.h"

static bool wants_folder(const char *path) {
    const char *name = strrchr(path, '/');
    return file_is_folder(path) || !strchr(name ? name + 1 : path, '.');
}

static bool save_results(const Session *session, const Launch *launch, const char *observed_on,
                         Diagnostic *error) {
    const char *path = session->options.output;
    const PlanSettings settings = session_settings(session, launch->kernel);
    return wants_folder(path) ? launch_write_tensors(launch, path, error)
                              : case_write(launch, &settings, observed_on, path, error);
}

static void show_tensor(const Session *session, const Launch *launch, uint32_t argument) {
    enum { VALUES_SHOWN = 6 };
    const Tensor tensor = launch_tensor(launch, argument);
    char line[1024] = "";
    text_append(line, sizeof line, "%.100s: ", tensor.name);
    tensor_append_type(line, sizeof line, &tensor);
    for (uint64_t i = 0; i < MIN(tensor.count, (uint64_t)VALUES_SHOWN); i++) {
        text_append(line, sizeof line, i ? ", " : " = ");
        const char *memory = launch->buffers[tensor.buffer].start + tensor_byte(&tensor, i);
        tensor_append_lane(line, sizeof line, tensor.element, tensor.is_unsigned,
                           tensor_load(memory, tensor.element));
    }
    text_append(line, sizeof line, tensor.count > VALUES_SHOWN ? ", ...\n" : "\n");
    session_print(session, line);
}

static void show_results(const Session *session, const Launch *launch) {
    bool has_shown = false;
    for (uint32_t i = 0; i < launch->argument_count; i++) {
        const uint32_t buffer = launch->arguments[i].buffer;
        if (buffer != NO_BUFFER && memcmp(launch->buffer_info[buffer].before, launch->buffers[buffer].start,
                                          launch->buffers[buffer].bytes) != 0) {
            show_tensor(session, launch, i);
            has_shown = true;
        }
    }
    if (!has_shown)
        session_print(session, "the launch changed none of its tensors\n");
}

/* Nobody else can see the results if they are all in the launch's own memory. */
static bool is_self_contained(const Launch *launch) {
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        if (!launch->buffer_info[i].is_owned)
            return false;
    return launch->is_from_file;
}

static bool run_launch(Session *session, Launch *launch, Diagnostic *error) {
    const char *output = session->options.output;
    if (output && ends_with(output, ".npy"))
        return diagnostic_reject(
            error, "usage",
            "a launch has several tensors: give -o a folder for .npy files, or a .safetensors file");
    const bool shows_results = !output && is_self_contained(launch);
    if ((output || shows_results) && !launch_remember(launch, error))
        return false;
    const Executor *executor = executor_of_ptx(session);
    if (executor && session->options.uses_gpu)
        return diagnostic_reject(error, "usage",
                                 "--gpu runs on a GPU and --ptx on a model of one: choose one");
    if (!executor)
        executor = session->options.uses_gpu ? &EXECUTOR_DEVICE : &EXECUTOR_CPU;
    if (!executor->run(session, launch, error))
        return false;
    if (shows_results)
        show_results(session, launch);
    if (!output)
        return true;
    char name[EXECUTOR_NAME_BYTES];
    executor->name(session, name);
    return save_results(session, launch, name, error);
}

const Tool RUN_TOOL = {"run", run_launch, .is_plain = true};
