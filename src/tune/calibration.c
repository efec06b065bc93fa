#include "tune/calibration.h"

#include "exec/compiler/cache_folder.h"
#include "lang/parse.h"
#include "machine/time_fit.h"
#include "tiler/kernel/kernel_choice.h"
#include "tiler/kernel/kernel_search.h"
#include "tune/store.h"
#include "tune/trial.h"

#include <omp.h>
#include <string.h>

enum { VERSION = 1, PLANS = 4, MAX_ROUNDS = 4 };
#define RIDGE 0.1
#define RIGID 1e9 /* a ridge that leaves only the scale free */

/* Each stresses other kinds of work: arithmetic, short sums, packing, streams from memory, strides, starting threads.
 */
static const struct {
    dtype type;
    const char *source;
} probes[] = {
    {DTYPE_F32, "size i = 600; size j = 800; size k = 700; C[i,j] = A[i,k] * B[k,j]"},
    {DTYPE_F64, "size i = 12; size j = 3000; size k = 1500; C[i,j] = A[i,k] * B[k,j]"},
    {DTYPE_F32, "size i = 40; size j = 96; size k = 48; C[i,j] = A[i,k] * B[j,k]"},
    {DTYPE_F64, "size a, c = 120; size b = 280; size d = 40; C[d,b,a] = A[b,c,a] * B[d,c]"},
    {DTYPE_F32, "size i = 30000; size j = 192; size k = 32; C[i,j] = A[i,k] * B[k,j]"},
    {DTYPE_F32, "size h, w = 30; size r, s = 3; size c, k = 96; array X[h,w,c] pad 0\n"
                "Y[h,w,k] = X[h+r-1,w+s-1,c] * F[r,s,c,k]"},
    {DTYPE_F32, "size i = 80; size j = 1536; size k = 1200; C[i,j] = A[i,k] * B[j,k]"},
    {DTYPE_F64, "size a, b = 160; size c = 136; size d = 16; C[d,b,a] = A[a,c,b] * B[d,c]"},
    {DTYPE_F32, "size i = 160; size j = 96; size k = 20000; C[i,j] = A[k,i] * B[k,j]"},
    {DTYPE_F64, "size i = 1200; size j = 1000; B[j,i] = A[i,j] * x[j]"},
};
enum { PROBE_COUNT = sizeof probes / sizeof *probes };

static store_key key_of(const machine *m)
{
    return (store_key){CACHE_TUNING, "calibration", VERSION, m, ""};
}

/* The model's choice and some changes to it, so that the kinds of work come in different mixes. */
static bool time_probe(arena *a, const machine *m, int threads, int number, time_sample *samples, hbltile_diag *diag)
{
    const char *source = probes[number % PROBE_COUNT].source;
    const program *p =
        loopnest_parse(a, source, strlen(source), &(bindings){.default_type = probes[number % PROBE_COUNT].type}, diag);
    if (!p)
        return false;
    const nest *n = p->body.statements[0].nest;
    kernel_plan plans[PLANS];
    kernel_search(a, kernel_shape_make(a, n, false), m, threads, 1, plans);
    uint64_t seed = (uint64_t)number;
    for (int i = 1; i < PLANS; i++) {
        plans[i] = plans[0];
        for (int change = 0; change <= i; change++) {
            kernel_plan varied = plans[i];
            if (kernel_plan_vary(&varied, &seed) &&
                kernel_modelled_seconds(&varied) < 2 * kernel_modelled_seconds(plans))
                plans[i] = varied;
        }
    }
    double seconds[PLANS];
    trial t;
    bool timed = trial_open(&t, n, threads, diag) && trial_time(&t, PLANS, plans, seconds, diag);
    trial_close(&t);
    for (int i = 0; i < PLANS && timed; i++) {
        layout_cost layout = kernel_layout_cost(a, &plans[i]);
        samples[i] = (time_sample){kernel_work(&plans[i], &layout), seconds[i]};
    }
    return timed;
}

bool calibration_run(arena *a, const machine *m, int threads, double seconds, calibration *made, hbltile_diag *diag)
{
    double end = omp_get_wtime() + seconds;
    time_sample *samples = ARENA_NEW(a, time_sample, MAX_ROUNDS * PROBE_COUNT * PLANS);
    int count = 0;
    for (int number = 0; number < MAX_ROUNDS * PROBE_COUNT && (!number || omp_get_wtime() < end);
         number++, count += PLANS)
        if (!time_probe(a, m, threads, number, samples + count, diag))
            return false;
    time_model scaled = time_fit(&time_model_default, count, samples, RIGID);
    *made = (calibration){.model = time_fit(&time_model_default, count, samples, RIDGE), .sample_count = count};
    made->default_error = time_fit_error(&scaled, count, samples);
    made->error = time_fit_error(&made->model, count, samples);
    return calibration_save(a, m, &made->model, diag);
}

bool calibration_save(arena *a, const machine *m, const time_model *model, hbltile_diag *diag)
{
    json_t *seconds = json_object();
    for (work_kind kind = 0; kind < WORK_KINDS; kind++)
        json_object_set_new(seconds, work_names[kind], json_real(model->seconds[kind]));
    store_key key = key_of(m);
    return store_save(a, &key, json_pack("{so}", "seconds", seconds), diag);
}

bool calibration_machine(arena *a, machine *m, hbltile_diag *diag)
{
    if (!machine_detect(m, diag))
        return false;
    time_model *model = ARENA_COPY(a, &time_model_default, 1);
    store_key key = key_of(m);
    json_t *object = store_load(a, &key), *seconds = json_object_get(object, "seconds");
    bool sound = json_is_object(seconds);
    for (work_kind kind = 0; kind < WORK_KINDS && sound; kind++) {
        const json_t *weight = json_object_get(seconds, work_names[kind]);
        if (weight) /* else it was saved before the model had this kind */
            model->seconds[kind] = json_number_value(weight);
        sound = model->seconds[kind] > 1e-15 && model->seconds[kind] < 1;
    }
    json_decref(object);
    m->timing = sound ? model : NULL;
    return true;
}
