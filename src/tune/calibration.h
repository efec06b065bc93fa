/* The time model's weights for this machine. */
#ifndef TUNE_CALIBRATION_H
#define TUNE_CALIBRATION_H

#include "base/arena.h"
#include "machine/time_model.h"

typedef struct {
    time_model model;
    int sample_count;
    double default_error, error; /* as time_fit_error; the default's is taken at its best scale */
    const char *path;            /* where it is saved */
} calibration;

/* Times a few plans each of a range of nests, for about so many seconds or until they run out, then fits and saves. */
bool calibration_run(arena *a, const machine *m, int threads, double seconds, calibration *made, hbltile_diag *diag);
bool calibration_save(arena *a, const machine *m, calibration *made, hbltile_diag *diag);
/* Gives the machine its saved weights, if it has sound ones. */
void calibration_recall(arena *a, machine *m);

#endif
