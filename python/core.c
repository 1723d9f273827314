/* The extension module tilesim._core: the C API and the command line, for Python. _core.pyi describes it. */
#include "python/core.h"

#include "cli/command.h"

/* Set once, when the module is loaded. */
static PyObject *make_error;

bool core_check(TilesimError *error) {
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
                   core_check(tilesim_session_set(session_in(session), name, value)));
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
                   core_check(adapter_spare_script(session_in(session), path)));
}

static PyObject *finish_session(PyObject *module, PyObject *capsule) {
    (void)module;
    TilesimSession *session = session_in(capsule);
    return session && core_check(tilesim_session_finish(session))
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

static void free_kernel(PyObject *capsule) { tilesim_kernel_free(kernel_in(capsule)); }

static PyObject *parse_kernel(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *text, *file;
    Py_ssize_t size;
    TilesimKernel *kernel;
    if (!PyArg_ParseTuple(arguments, "s#s", &text, &size, &file) ||
        !core_check(tilesim_kernel_parse(text, (size_t)size, file, &kernel)))
        return NULL;
    return PyCapsule_New(kernel, "kernel", free_kernel);
}

static PyObject *describe_kernel(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *kernel;
    const char *key, *value;
    return none_if(PyArg_ParseTuple(arguments, "Oyy", &kernel, &key, &value) && kernel_in(kernel) &&
                   core_check(tilesim_kernel_describe(kernel_in(kernel), key, value)));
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
        core_check(tilesim_kernel_add_finding(session_in(session), kernel_in(kernel), kind, text, argument)));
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
    PyObject *module = PyErr_Occurred() ? NULL : PyModule_Create(&definition);
    if (module &&
        (PyModule_AddStringConstant(module, "VERSION", tilesim_version()) < 0 || !core_add_launches(module)))
        Py_CLEAR(module);
    return module;
}
