/* The extension module's functions that launch a kernel on Python's values. */
#include "python/core.h"
#include "python/unwritten.h"

/* Set once, when the module is loaded. */
static PyObject *untyped_storage_name, *data_ptr_name, *nbytes_name, *is_cpu_name;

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
    return !PyErr_Occurred() && core_check(tilesim_launch_set_tensor(launch, index, as_pointer(start), size,
                                                                     address ? address - start : 0, 0));
}

static bool set_described_tensor(TilesimLaunch *launch, uint32_t index, PyObject *memory) {
    unsigned long long start, size, offset;
    unsigned flags;
    const char *view;
    Py_ssize_t view_bytes;
    if (!memory || !PyArg_ParseTuple(memory, "KKKIy#", &start, &size, &offset, &flags, &view, &view_bytes) ||
        !core_check(tilesim_launch_set_tensor(launch, index, as_pointer(start), size, offset, flags)))
        return false;
    const uint32_t rank = (uint32_t)((size_t)view_bytes / (2 * sizeof(int64_t)));
    return core_check(
        tilesim_launch_set_view(launch, index, rank, (const int64_t *)view, (const int64_t *)view + rank));
}

typedef struct {
    PyObject *plain_type, *describe;
} TensorReader;

static bool set_argument(TilesimLaunch *launch, uint32_t index, char kind, PyObject *value,
                         TensorReader reader) {
    if (kind == 'i') {
        const uint64_t bits = PyLong_AsUnsignedLongLongMask(value);
        return !PyErr_Occurred() && core_check(tilesim_launch_set_integer(launch, index, (int64_t)bits));
    }
    if (kind == 'f') {
        const double number = PyFloat_AsDouble(value);
        return !PyErr_Occurred() && core_check(tilesim_launch_set_float(launch, index, number));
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
            !core_check(tilesim_launch_add_memory(launch, as_pointer(start), size)))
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
    return kernel && core_check(tilesim_launch_create(session, kernel, launch)) &&
           core_check(tilesim_launch_set_grid(*launch, grid[0], grid[1], grid[2])) &&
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
        ok = core_check(error);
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
        request && create_launch(given, &launch) && core_check(adapter_replay(launch, request, &answer));
    tilesim_launch_free(launch);
    return take_answer(ok, answer);
}

static PyObject *argument_uses(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *session, *kernel;
    char *answer = NULL;
    const bool ok = PyArg_ParseTuple(arguments, "OO", &session, &kernel) && session_in(session) &&
                    kernel_in(kernel) &&
                    core_check(adapter_argument_uses(session_in(session), kernel_in(kernel), &answer));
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

static PyMethodDef FUNCTIONS[] = {
    {"launch", (PyCFunction)(void (*)(void))launch_kernel, METH_FASTCALL, NULL},
    {"replay", (PyCFunction)(void (*)(void))replay_launch, METH_FASTCALL, NULL},
    {"argument_uses", argument_uses, METH_VARARGS, NULL},
    {"fill_unwritten", fill_unwritten, METH_VARARGS, NULL},
    {0},
};

bool core_add_launches(PyObject *module) {
    untyped_storage_name = PyUnicode_InternFromString("untyped_storage");
    data_ptr_name = PyUnicode_InternFromString("data_ptr");
    is_cpu_name = PyUnicode_InternFromString("is_cpu");
    nbytes_name = PyUnicode_InternFromString("nbytes");
    return !PyErr_Occurred() && PyModule_AddFunctions(module, FUNCTIONS) == 0;
}
