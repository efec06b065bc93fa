/* The time model's weights for this machine. */
#ifndef TUNE_CALIBRATION_H
#define TUNE_CALIBRATION_H

#include "base/arena.h"
#include "machine/time_model.h"

typedef struct {
    time_model model;
    int sample_count;
    double default_error, error; /* as time_fit_error; the default's is taken at its best scale */

} calibration;

/* Times a few plans each of a range of nests, for about so many seconds or until they run out, then fits and saves. */
bool calibration_run(arena *a, const machine *m, int threads, double seconds, calibration *made, hbltile_diag *diag);
bool calibration_save(arena *a, const machine *m, const time_model *model, hbltile_diag *diag);
/* This machine, with its saved weights if it has sound ones. */
bool calibration_machine(arena *a, machine *m, hbltile_diag *diag);

#endif
