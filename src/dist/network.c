#include "dist/network.h"

#include "exec/compiler/cache_folder.h"
#include "machine/time_model.h"
#include "tune/store.h"

#include <math.h>
#include <omp.h>
#include <string.h>

enum { VERSION = 1, MIN_TRIALS = 3, MAX_TRIALS = 200, SHORT_REPEATS = 16 };
enum { SHORT_BYTES = 8, LONG_BYTES = 1 << 19, COPIED_BYTES = 1 << 25 };
enum { FLOPS_OF_A_LANE = 4 }; /* in a cycle: two multiply-adds */

static store_key key_of(const machine *m)
{
    return (store_key){CACHE_TUNING, "network", VERSION, m, ""};
}

static bool is_sound(double seconds)
{
    return seconds > 1e-15 && seconds < 1;
}

network network_of(arena *a, const machine *m)
{
    const double lanes = (double)m->vector.bytes / sizeof(double);
    const network usual = {2e-6, 1.5e-10, 5e-11, time_model_of(m)->seconds[WORK_STEP] / (FLOPS_OF_A_LANE * lanes)};
    network saved = usual;
    const store_key key = key_of(m);
    json_t *object = store_load(a, &key);
    const bool read =
        object && json_unpack(object, "{s{sF sF sF}}", "seconds", "message", &saved.message, "network_byte",
                              &saved.network_byte, "memory_byte", &saved.memory_byte) == 0;
    json_decref(object);
    return read && is_sound(saved.message) && is_sound(saved.network_byte) && is_sound(saved.memory_byte) ? saved
                                                                                                          : usual;
}

json_t *network_terms(const network *n)
{
    return json_pack("{sf sf sf}", "message", n->message, "network_byte", n->network_byte, "memory_byte",
                     n->memory_byte);
}

typedef struct {
    comm *comm;
    char *from, *to; /* larger than the caches, as arrays worth spreading are */
} probe;

/* All ranks send at once, half way round, so that messages cross between nodes and contend as they do in a run. */
static void send_round(const probe *p, int64_t bytes, int repeats)
{
    comm *c = p->comm;
    for (int k = 0; k < repeats; k++) {
        const message out = {(c->rank + c->size / 2) % c->size, p->from + k * bytes, bytes};
        const message in = {(c->rank + c->size - c->size / 2) % c->size, p->to + k * bytes, bytes};
        comm_exchange(c, 1, &out, 1, &in);
    }
}

static void send_short(const probe *p)
{
    send_round(p, SHORT_BYTES, SHORT_REPEATS);
}

static void send_long(const probe *p)
{
    send_round(p, LONG_BYTES, COPIED_BYTES / LONG_BYTES);
}

static void copy_long(const probe *p)
{
    memcpy(p->to, p->from, COPIED_BYTES);
}

/* The slowest rank's time, in the best trial. */
static double best_seconds(const probe *p, void (*trial)(const probe *), double budget)
{
    const double end = omp_get_wtime() + budget;
    double best = INFINITY;
    for (int k = 0; comm_least(p->comm, k < MIN_TRIALS || (k < MAX_TRIALS && omp_get_wtime() < end)); k++) {
        const double start = omp_get_wtime();
        trial(p);
        double seconds = omp_get_wtime() - start;
        comm_all_reduce(p->comm, &seconds, 1, REDUCE_MAX);
        best = fmin(best, seconds);
    }
    return best;
}

bool network_calibrate(arena *a, comm *c, const machine *m, double seconds, network *fitted, hbltile_diag *diag)
{
    if (c->size < 2)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "timing the network takes two ranks or more: mpirun -n 2");
    const probe p = {c, memset(ARENA_NEW(a, char, COPIED_BYTES), 1, COPIED_BYTES), ARENA_NEW(a, char, COPIED_BYTES)};
    *fitted = network_of(a, m);
    fitted->message = best_seconds(&p, send_short, seconds / 3) / SHORT_REPEATS;
    const double all_long = best_seconds(&p, send_long, seconds / 3);
    fitted->network_byte = fmax(all_long - fitted->message * COPIED_BYTES / LONG_BYTES, all_long / 2) / COPIED_BYTES;
    fitted->memory_byte = best_seconds(&p, copy_long, seconds / 3) / COPIED_BYTES / 2;
    const store_key key = key_of(m);
    return c->rank > 0 || store_save(a, &key, json_pack("{so}", "seconds", network_terms(fitted)), diag);
}
