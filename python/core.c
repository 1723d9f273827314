/* The extension module tilesim._core: the C API and the command line, for Python. _core.pyi describes it. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "cli/command.h"
#include "include/adapter.h"
#include "python/unwritten.h"

/* Set once, when the module is loaded. */
static PyObject *make_error, *untyped_storage_name, *data_ptr_name, *nbytes_name, *is_cpu_name;

/* Turns an error into an exception, unless a callback has raised one already. Returns whether all is well. */
static bool check(TilesimError *error) {
    if (error && !PyErr_Occurred()) {
        PyObject *exception =
            PyObject_CallFunction(make_error, "ssi", tilesim_error_text(error), tilesim_error_kind(error),
                                  (int)tilesim_error_status(error));
        if (exception)
            PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
        Py_XDECREF(exception);
    } else if (tilesim_error_status(error) == TILESIM_INTERRUPTED) {
        PySys_FormatStderr("%s", tilesim_error_text(error));
    }
    tilesim_error_free(error);
    return !PyErr_Occurred();
}

static PyObject *none_if(bool ok) { return ok ? Py_NewRef(Py_None) : NULL; }

/* Sessions */

static void write_to_stream(const char *name, const char *text) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *stream = PyErr_Occurred() ? NULL : PySys_GetObject(name);
    if (stream && stream != Py_None)
        PyFile_WriteString(text, stream);
    PyGILState_Release(state);
}

static void report(void *context, const char *text) {
    (void)context;
    write_to_stream("stderr", text);
}

static void print(void *context, const char *text) {
    (void)context;
    write_to_stream("stdout", text);
}

static bool should_stop(void *context) {
    (void)context;
    PyGILState_STATE state = PyGILState_Ensure();
    const bool has_raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return has_raised;
}

static TilesimSession *session_in(PyObject *capsule) { return PyCapsule_GetPointer(capsule, "session"); }
static void free_session(PyObject *capsule) { tilesim_session_free(session_in(capsule)); }

static bool locate_launch(char *file, size_t file_size, uint32_t *line, char *text, size_t text_size) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *module = PyErr_Occurred() ? NULL : PyImport_ImportModule("tilesim._session");
    PyObject *place = module ? PyObject_CallMethod(module, "locate_launch", NULL) : NULL;
    const char *own_file, *own_text;
    const bool is_known =
        place && place != Py_None && PyArg_ParseTuple(place, "yIy", &own_file, line, &own_text);
    if (is_known) {
        snprintf(file, file_size, "%s", own_file);
        snprintf(text, text_size, "%s", own_text);
    }
    Py_XDECREF(place);
    Py_XDECREF(module);
    PyGILState_Release(state);
    return is_known;
}

static PyObject *create_session(PyObject *module, PyObject *reports_to_terminal) {
    (void)module;
    TilesimSession *session = tilesim_session_create();
    if (!session)
        return PyErr_NoMemory();
    tilesim_session_set_host(session, reports_to_terminal == Py_True ? NULL : report, print, should_stop,
                             NULL);
    adapter_set_launch_locator(session, locate_launch);
    return PyCapsule_New(session, "session", free_session);
}

static PyObject *set_option(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *session;
    const char *name, *value;
    return none_if(PyArg_ParseTuple(arguments, "Osy", &session, &name, &value) && session_in(session) &&
                   check(tilesim_session_set(session_in(session), name, value)));
}

static bool execute(void *function, const char *ir, void *probes, size_t size) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(function, "zKK", ir, (unsigned long long)(uintptr_t)probes,
                                             (unsigned long long)size);
    Py_XDECREF(result);
    PyGILState_Release(state);
    return result != NULL;
}

static PyObject *set_executor(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *session, *function;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "OsO", &session, &name, &function) || !session_in(session))
        return NULL;
    tilesim_session_set_executor(session_in(session), name, execute, function);
    Py_RETURN_NONE;
}

static char *compile_with_triton(const char *request) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *module = PyImport_ImportModule("tilesim._triton.on_model");
    PyObject *answer = module ? PyObject_CallMethod(module, "answer", "y", request) : NULL;
    char *text = answer ? strdup(PyBytes_AsString(answer)) : NULL;
    if (!module && PyErr_ExceptionMatches(PyExc_ImportError))
        PyErr_Clear();
    Py_XDECREF(answer);
    Py_XDECREF(module);
    PyGILState_Release(state);
    return text;
}

static PyObject *has_gpu(PyObject *module, PyObject *nothing) {
    (void)module;
    (void)nothing;
    char name[256];
    return PyBool_FromLong(tilesim_gpu_name(name, sizeof name));
}

static PyObject *count_launches(PyObject *module, PyObject *session) {
    (void)module;
    return session_in(session) ? PyLong_FromSize_t(tilesim_session_launch_count(session_in(session))) : NULL;
}

static PyObject *describe_target(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "z", &name))
        return NULL;
    char *row = adapter_describe_target(name);
    PyObject *text = row ? PyUnicode_FromString(row) : PyErr_NoMemory();
    free(row);
    return text;
}

static PyObject *report_finding(PyObject *module, PyObject *arguments) {
    (void)module;
    enum { MOST_PLACES = 8 };
    PyObject *session, *given;
    const char *kind, *text, *kernel;
    int is_error;
    if (!PyArg_ParseTuple(arguments, "OsypsO!", &session, &kind, &text, &is_error, &kernel, &PyTuple_Type,
                          &given) ||
        !session_in(session))
        return NULL;
    AdapterPlace places[MOST_PLACES], *at = places;
    for (; at < places + MOST_PLACES && at - places < PyTuple_Size(given); at++)
        if (!PyArg_ParseTuple(PyTuple_GetItem(given, at - places), "yIIyy", &at->file, &at->line, &at->column,
                              &at->note, &at->text))
            return NULL;
    adapter_report(session_in(session), kind, text, is_error, kernel, places, (size_t)(at - places));
    return none_if(!PyErr_Occurred());
}

static PyObject *kind_is_on(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *session;
    const char *kind;
    if (!PyArg_ParseTuple(arguments, "Os", &session, &kind) || !session_in(session))
        return NULL;
    return PyBool_FromLong(adapter_kind_is_on(session_in(session), kind));
}

static PyObject *note_failure(PyObject *module, PyObject *session) {
    (void)module;
    if (!session_in(session))
        return NULL;
    adapter_note_failure(session_in(session));
    Py_RETURN_NONE;
}

static PyObject *show_findings_again(PyObject *module, PyObject *session) {
    (void)module;
    if (!session_in(session))
        return NULL;
    adapter_show_findings_again(session_in(session));
    Py_RETURN_NONE;
}

static PyObject *spare_script(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *session;
    const char *path;
    return none_if(PyArg_ParseTuple(arguments, "Oy", &session, &path) && session_in(session) &&
                   check(adapter_spare_script(session_in(session), path)));
}

static PyObject *finish_session(PyObject *module, PyObject *capsule) {
    (void)module;
    TilesimSession *session = session_in(capsule);
    return session && check(tilesim_session_finish(session))
               ? PyLong_FromLong(tilesim_session_status(session))
               : NULL;
}

/* The debugger */

/* An exception stays raised, and stops the launch. */
static char *hear_debugger(TilesimSession *session, void *client, const char *event) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *module = PyErr_Occurred() ? NULL : PyImport_ImportModule("tilesim._debug");
    PyObject *answer =
        module ? PyObject_CallMethod(module, "hear", "NOy", PyCapsule_New(session, "session", NULL),
                                     client ? client : Py_None, event)
               : NULL;
    char *text = answer ? strdup(PyBytes_AsString(answer)) : NULL;
    Py_XDECREF(answer);
    Py_XDECREF(module);
    PyGILState_Release(state);
    return text;
}

static PyObject *set_debug_client(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *session, *client;
    if (!PyArg_ParseTuple(arguments, "OO", &session, &client) || !session_in(session))
        return NULL;
    adapter_set_debug_client(session_in(session), client);
    Py_RETURN_NONE;
}

static PyObject *ask_debugger(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *capsule;
    const char *request;
    TilesimSession *session =
        PyArg_ParseTuple(arguments, "Os", &capsule, &request) ? session_in(capsule) : NULL;
    if (!session)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    char *text = adapter_ask_debugger(session, request);
    PyEval_RestoreThread(thread);
    PyObject *answer = text && !PyErr_Occurred() ? PyBytes_FromString(text) : NULL;
    free(text);
    return answer || PyErr_Occurred() ? answer : PyErr_NoMemory();
}

/* Kernels */

static TilesimKernel *kernel_in(PyObject *capsule) { return PyCapsule_GetPointer(capsule, "kernel"); }
static void free_kernel(PyObject *capsule) { tilesim_kernel_free(kernel_in(capsule)); }

static PyObject *parse_kernel(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *text, *file;
    Py_ssize_t size;
    TilesimKernel *kernel;
    if (!PyArg_ParseTuple(arguments, "s#s", &text, &size, &file) ||
        !check(tilesim_kernel_parse(text, (size_t)size, file, &kernel)))
        return NULL;
    return PyCapsule_New(kernel, "kernel", free_kernel);
}

static PyObject *describe_kernel(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *kernel;
    const char *key, *value;
    return none_if(PyArg_ParseTuple(arguments, "Oyy", &kernel, &key, &value) && kernel_in(kernel) &&
                   check(tilesim_kernel_describe(kernel_in(kernel), key, value)));
}

static int ask_oracle(void *function, const char *question, const char *file, unsigned line,
                      const char *other_file, unsigned other_line) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyErr_Occurred() ? NULL
                                        : PyObject_CallFunction(function, "s(sI)(sI)", question, file, line,
                                                                other_file, other_line);
    const int answer = result ? (int)PyLong_AsLong(result) : -1;
    Py_XDECREF(result);
    PyGILState_Release(state);
    return answer;
}

static PyObject *set_oracle(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *kernel, *function;
    if (!PyArg_ParseTuple(arguments, "OO", &kernel, &function) || !kernel_in(kernel))
        return NULL;
    adapter_set_oracle(kernel_in(kernel), ask_oracle, function);
    Py_RETURN_NONE;
}

static PyObject *coverage_progress(PyObject *module, PyObject *kernel) {
    (void)module;
    return kernel_in(kernel) ? PyLong_FromSize_t(adapter_coverage_progress(kernel_in(kernel))) : NULL;
}

static PyObject *coverage_of_lines(PyObject *module, PyObject *kernel) {
    (void)module;
    if (!kernel_in(kernel))
        return NULL;
    char *lines = adapter_coverage_of_lines(kernel_in(kernel));
    PyObject *text = PyUnicode_FromString(lines ? lines : "{}");
    free(lines);
    return text;
}

static PyObject *add_finding(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *session, *kernel;
    const char *kind, *text, *argument;
    return none_if(
        PyArg_ParseTuple(arguments, "OOsss", &session, &kernel, &kind, &text, &argument) &&
        session_in(session) && kernel_in(kernel) &&
        check(tilesim_kernel_add_finding(session_in(session), kernel_in(kernel), kind, text, argument)));
}

/* Launches */

static size_t call_for_size(PyObject *object, PyObject *method) {
    PyObject *result = object && !PyErr_Occurred() ? PyObject_CallMethodObjArgs(object, method, NULL) : NULL;
    const size_t size = result ? PyLong_AsSize_t(result) : 0;
    Py_XDECREF(result);
    return size;
}

static void *as_pointer(size_t address) { return (void *)address; } // NOLINT(*-int-to-ptr)

static bool is_in_host_memory(PyObject *tensor) {
    PyObject *answer = PyObject_GetAttr(tensor, is_cpu_name);
    Py_XDECREF(answer);
    return answer == Py_True;
}

static bool set_plain_tensor(TilesimLaunch *launch, uint32_t index, PyObject *tensor) {
    PyObject *storage = PyObject_CallMethodObjArgs(tensor, untyped_storage_name, NULL);
    const size_t start = call_for_size(storage, data_ptr_name), size = call_for_size(storage, nbytes_name);
    const size_t address = call_for_size(tensor, data_ptr_name);
    Py_XDECREF(storage);
    return !PyErr_Occurred() && check(tilesim_launch_set_tensor(launch, index, as_pointer(start), size,
                                                                address ? address - start : 0, 0));
}

static bool set_described_tensor(TilesimLaunch *launch, uint32_t index, PyObject *memory) {
    unsigned long long start, size, offset;
    unsigned flags;
    const char *view;
    Py_ssize_t view_bytes;
    if (!memory || !PyArg_ParseTuple(memory, "KKKIy#", &start, &size, &offset, &flags, &view, &view_bytes) ||
        !check(tilesim_launch_set_tensor(launch, index, as_pointer(start), size, offset, flags)))
        return false;
    const uint32_t rank = (uint32_t)((size_t)view_bytes / (2 * sizeof(int64_t)));
    return check(
        tilesim_launch_set_view(launch, index, rank, (const int64_t *)view, (const int64_t *)view + rank));
}

typedef struct {
    PyObject *plain_type, *describe;
} TensorReader;

static bool set_argument(TilesimLaunch *launch, uint32_t index, char kind, PyObject *value,
                         TensorReader reader) {
    if (kind == 'i') {
        const uint64_t bits = PyLong_AsUnsignedLongLongMask(value);
        return !PyErr_Occurred() && check(tilesim_launch_set_integer(launch, index, (int64_t)bits));
    }
    if (kind == 'f') {
        const double number = PyFloat_AsDouble(value);
        return !PyErr_Occurred() && check(tilesim_launch_set_float(launch, index, number));
    }
    if ((PyObject *)Py_TYPE(value) == reader.plain_type && is_in_host_memory(value))
        return set_plain_tensor(launch, index, value);
    PyObject *memory = PyObject_CallFunctionObjArgs(reader.describe, value, NULL);
    const bool ok = set_described_tensor(launch, index, memory);
    Py_XDECREF(memory);
    return ok;
}

static bool set_arguments(TilesimLaunch *launch, const char *kinds, PyObject *values, TensorReader reader) {
    if (!kinds)
        return false;
    if (PyTuple_Size(values) != (Py_ssize_t)strlen(kinds))
        return PyErr_Occurred() ? false
                                : PyErr_Format(PyExc_TypeError, "the kernel takes %zu arguments, not %zd",
                                               strlen(kinds), PyTuple_Size(values));
    for (uint32_t place = 0, index = 0; kinds[place]; place++)
        if (kinds[place] != '-' &&
            !set_argument(launch, index++, kinds[place], PyTuple_GetItem(values, place), reader))
            return false;
    return true;
}

static bool add_memories(TilesimLaunch *launch, PyObject *memories) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(memories); i++) {
        unsigned long long start, size;
        if (!PyArg_ParseTuple(PyTuple_GetItem(memories, i), "KK", &start, &size) ||
            !check(tilesim_launch_add_memory(launch, as_pointer(start), size)))
            return false;
    }
    return !PyErr_Occurred();
}

enum {
    SESSION,
    KERNEL,
    KINDS,
    PLAIN_TYPE,
    DESCRIBE,
    GRID_X,
    GRID_Y,
    GRID_Z,
    VALUES,
    MEMORIES,
    LAUNCH_ARGUMENTS
};

/* Even one that fails must be freed. */
static bool create_launch(PyObject *const *given, TilesimLaunch **launch) {
    int64_t grid[3];
    *launch = NULL;
    for (size_t axis = 0; axis < 3; axis++)
        if ((grid[axis] = PyLong_AsLongLong(given[GRID_X + axis])) == -1 && PyErr_Occurred())
            return false;
    TilesimSession *session = session_in(given[SESSION]);
    TilesimKernel *kernel = session ? kernel_in(given[KERNEL]) : NULL;
    return kernel && check(tilesim_launch_create(session, kernel, launch)) &&
           check(tilesim_launch_set_grid(*launch, grid[0], grid[1], grid[2])) &&
           set_arguments(*launch, PyBytes_AsString(given[KINDS]), given[VALUES],
                         (TensorReader){given[PLAIN_TYPE], given[DESCRIBE]}) &&
           add_memories(*launch, given[MEMORIES]);
}

static PyObject *launch_kernel(PyObject *module, PyObject *const *given, Py_ssize_t count) {
    (void)module;
    if (count != LAUNCH_ARGUMENTS)
        return PyErr_Format(PyExc_TypeError, "launch takes %d arguments", LAUNCH_ARGUMENTS);
    TilesimLaunch *launch;
    bool ok = create_launch(given, &launch);
    if (ok) {
        PyThreadState *thread = PyEval_SaveThread();
        TilesimError *error = tilesim_launch_run(launch);
        PyEval_RestoreThread(thread);
        ok = check(error);
    }
    tilesim_launch_free(launch);
    return none_if(ok);
}

static PyObject *take_answer(bool ok, char *answer) {
    PyObject *text = ok ? PyBytes_FromString(answer) : NULL;
    free(answer);
    return text;
}

static PyObject *replay_launch(PyObject *module, PyObject *const *given, Py_ssize_t count) {
    (void)module;
    if (count != LAUNCH_ARGUMENTS + 1)
        return PyErr_Format(PyExc_TypeError, "replay takes %d arguments", LAUNCH_ARGUMENTS + 1);
    TilesimLaunch *launch = NULL;
    const char *request = PyBytes_AsString(given[LAUNCH_ARGUMENTS]);
    char *answer = NULL;
    const bool ok =
        request && create_launch(given, &launch) && check(adapter_replay(launch, request, &answer));
    tilesim_launch_free(launch);
    return take_answer(ok, answer);
}

static PyObject *argument_uses(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *session, *kernel;
    char *answer = NULL;
    const bool ok = PyArg_ParseTuple(arguments, "OO", &session, &kernel) && session_in(session) &&
                    kernel_in(kernel) &&
                    check(adapter_argument_uses(session_in(session), kernel_in(kernel), &answer));
    return take_answer(ok, answer);
}

static PyObject *fill_unwritten(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long start, size;
    if (!PyArg_ParseTuple(arguments, "KK", &start, &size))
        return NULL;
    fill_unwritten_lazily(as_pointer(start), size);
    Py_RETURN_NONE;
}

/* The command line */

static int note_script(const ScriptCommand *command, void *result) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *settings = PyList_New(0);
    for (size_t i = 0; settings && i < command->setting_count; i++) {
        PyObject *pair = Py_BuildValue("sy", command->settings[i].name, command->settings[i].value);
        if (!pair || PyList_Append(settings, pair) < 0)
            Py_CLEAR(settings);
        Py_XDECREF(pair);
    }
    int words = 0;
    while (command->target[words])
        words++;
    *(PyObject **)result = Py_BuildValue("Ni", settings, words);
    PyGILState_Release(state);
    return 0;
}

static PyObject *run_command(PyObject *module, PyObject *words) {
    (void)module;
    const Py_ssize_t count = PyTuple_Size(words);
    char **argv = count < 0 ? NULL : PyMem_Calloc((size_t)count + 1, sizeof *argv);
    if (!argv)
        return count < 0 ? NULL : PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++)
        argv[i] = PyBytes_AsString(PyTuple_GetItem(words, i));
    PyObject *script = NULL;
    const bool has_words = !PyErr_Occurred();
    PyThreadState *thread = PyEval_SaveThread(); /* an editor's server has threads to run meanwhile */
    const int status = has_words ? command_main((int)count, argv, note_script, &script) : 0;
    PyEval_RestoreThread(thread);
    PyMem_Free(argv);
    return script || PyErr_Occurred() ? script : PyLong_FromLong(status);
}

static PyMethodDef FUNCTIONS[] = {
    {"create_session", create_session, METH_O, NULL},
    {"set_option", set_option, METH_VARARGS, NULL},
    {"set_executor", set_executor, METH_VARARGS, NULL},
    {"has_gpu", has_gpu, METH_NOARGS, NULL},
    {"describe_target", describe_target, METH_VARARGS, NULL},
    {"report", report_finding, METH_VARARGS, NULL},
    {"kind_is_on", kind_is_on, METH_VARARGS, NULL},
    {"note_failure", note_failure, METH_O, NULL},
    {"show_findings_again", show_findings_again, METH_O, NULL},
    {"set_debug_client", set_debug_client, METH_VARARGS, NULL},
    {"ask_debugger", ask_debugger, METH_VARARGS, NULL},
    {"spare_script", spare_script, METH_VARARGS, NULL},
    {"set_oracle", set_oracle, METH_VARARGS, NULL},
    {"count_launches", count_launches, METH_O, NULL},
    {"finish_session", finish_session, METH_O, NULL},
    {"parse_kernel", parse_kernel, METH_VARARGS, NULL},
    {"describe_kernel", describe_kernel, METH_VARARGS, NULL},
    {"coverage_progress", coverage_progress, METH_O, NULL},
    {"coverage_of_lines", coverage_of_lines, METH_O, NULL},
    {"add_finding", add_finding, METH_VARARGS, NULL},
    {"launch", (PyCFunction)(void (*)(void))launch_kernel, METH_FASTCALL, NULL},
    {"replay", (PyCFunction)(void (*)(void))replay_launch, METH_FASTCALL, NULL},
    {"argument_uses", argument_uses, METH_VARARGS, NULL},
    {"fill_unwritten", fill_unwritten, METH_VARARGS, NULL},
    {"run_command", run_command, METH_O, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tilesim._core", .m_size = -1,
                                     .m_methods = FUNCTIONS};
    PyObject *errors = PyImport_ImportModule("tilesim._errors");
    make_error = errors ? PyObject_GetAttrString(errors, "from_core") : NULL;
    Py_XDECREF(errors);
    adapter_set_triton_compiler(compile_with_triton);
    adapter_set_debug_host(hear_debugger);
    untyped_storage_name = PyUnicode_InternFromString("untyped_storage");
    data_ptr_name = PyUnicode_InternFromString("data_ptr");
    is_cpu_name = PyUnicode_InternFromString("is_cpu");
    nbytes_name = PyUnicode_InternFromString("nbytes");
    PyObject *module = PyErr_Occurred() ? NULL : PyModule_Create(&definition);
    if (module && PyModule_AddStringConstant(module, "VERSION", tilesim_version()) < 0)
        Py_CLEAR(module);
    return module;
}
