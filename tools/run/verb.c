/* The verb `run`. */
#include "session/case/case.h"
#include "session/gpu/on_gpu.h"

static bool wants_folder(const char *path) {
    const char *name = strrchr(path, '/');
    return is_folder(path) || !strchr(name ? name + 1 : path, '.');
}

static bool save_results(const Session *session, const Job *job, const char *observed_on, Diagnostic *error) {
    const char *path = session->options.output;
    const PlanSettings settings = session_settings(session, job->kernel);
    return wants_folder(path) ? job_write_tensors(job, path, error)
                              : case_write(job, &settings, observed_on, path, error);
}

static void show_tensor(const Session *session, const Job *job, uint32_t argument) {
    enum { VALUES_SHOWN = 6 };
    const Tensor tensor = job_tensor(job, argument);
    char line[1024] = "";
    append_text(line, sizeof line, "%.100s: ", tensor.name);
    append_tensor_type(line, sizeof line, &tensor);
    for (uint64_t i = 0; i < MIN(tensor.count, (uint64_t)VALUES_SHOWN); i++) {
        append_text(line, sizeof line, i ? ", " : " = ");
        const char *memory = job->buffers[tensor.buffer].start + tensor_byte(&tensor, i);
        append_lane(line, sizeof line, tensor.element, tensor.is_unsigned,
                    load_element(memory, tensor.element));
    }
    append_text(line, sizeof line, tensor.count > VALUES_SHOWN ? ", ...\n" : "\n");
    session_print(session, line);
}

static void show_results(const Session *session, const Job *job) {
    bool has_shown = false;
    for (uint32_t i = 0; i < job->argument_count; i++) {
        const uint32_t buffer = job->arguments[i].buffer;
        if (buffer != NO_BUFFER && memcmp(job->buffer_facts[buffer].before, job->buffers[buffer].start,
                                          job->buffers[buffer].bytes) != 0) {
            show_tensor(session, job, i);
            has_shown = true;
        }
    }
    if (!has_shown)
        session_print(session, "the launch changed none of its tensors\n");
}

/* Nobody else can see the results if they are all in the job's own memory. */
static bool is_self_contained(const Job *job) {
    for (uint32_t i = 0; i < job->buffer_count; i++)
        if (!job->buffer_facts[i].is_owned)
            return false;
    return job->is_from_file;
}

static bool run_launch(Session *session, Job *job, Diagnostic *error) {
    const char *output = session->options.output;
    if (output && ends_with(output, ".npy"))
        return reject(
            error, "usage",
            "a launch has several tensors: give -o a folder for .npy files, or a .safetensors file");
    const bool shows_results = !output && is_self_contained(job);
    if ((output || shows_results) && !job_remember(job, error))
        return false;
    const bool uses_gpu = session->options.uses_gpu;
    if (uses_gpu ? !run_on_gpu(session, job, error) : !session_run(session, job, error))
        return false;
    if (shows_results)
        show_results(session, job);
    if (!output)
        return true;
    char executor[128] = CPU_NAME, gpu[100];
    if (uses_gpu && find_gpu_name(gpu, sizeof gpu))
        snprintf(executor, sizeof executor, "tilesim on %s", gpu);
    return save_results(session, job, executor, error);
}

const Tool RUN_TOOL = {.launch = run_launch};
