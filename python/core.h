/* What the files of the extension module share. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "include/adapter.h"

/* Turns an error into an exception, unless a callback has raised one already. Returns whether all is well. */
bool core_check(TilesimError *error);
bool core_add_launches(PyObject *module); /* launches.c */

static inline PyObject *none_if(bool ok) { return ok ? Py_NewRef(Py_None) : NULL; }
static inline TilesimSession *session_in(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, "session");
}
static inline TilesimKernel *kernel_in(PyObject *capsule) { return PyCapsule_GetPointer(capsule, "kernel"); }
