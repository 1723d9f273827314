/* Runs a kernel from C, on this program's own arrays:
 *
 *     cc examples/add.c $(pkg-config --cflags --libs tilesim) -o add && ./add examples/add.ttir */
#include <stdio.h>
#include <stdlib.h>
#include <tilesim.h>

enum { COUNT = 1000, BLOCK = 256 };

static void must(TilesimError *error) {
    if (error) {
        fputs(tilesim_error_text(error), stderr);
        exit((int)tilesim_error_status(error));
    }
}

int main(int argc, char **argv) {
    static float x[COUNT], y[COUNT], out[COUNT];
    for (int i = 0; i < COUNT; i++) {
        x[i] = (float)i;
        y[i] = 0.5F;
    }
    TilesimSession *session = tilesim_session_create();
    if (!session)
        return TILESIM_BAD_INPUT;
    TilesimLaunch *launch;
    must(tilesim_launch_read(session, argc > 1 ? argv[1] : "add.ttir", &launch));
    must(tilesim_launch_set_grid(launch, (COUNT + BLOCK - 1) / BLOCK, 1, 1));
    must(tilesim_launch_set_tensor(launch, 0, x, sizeof x, 0, TILESIM_READ_ONLY));
    must(tilesim_launch_set_tensor(launch, 1, y, sizeof y, 0, TILESIM_READ_ONLY));
    must(tilesim_launch_set_tensor(launch, 2, out, sizeof out, 0, 0));
    must(tilesim_launch_set_integer(launch, 3, COUNT));
    must(tilesim_launch_run(launch));
    must(tilesim_session_finish(session));
    printf("out[999] = %g\n", out[COUNT - 1]);
    tilesim_launch_free(launch);
    tilesim_session_free(session);
    return 0;
}
