/* Sparse tensors for the benchmark, apart from the library.
 *   tensors skewed ENTRIES EXTENT...    prints a .tns file whose modes follow power laws
 *   tensors events ENTRIES EXTENT...    one whose coordinates are mostly 1, as in records of many attributes
 *   tensors fit RANK FOLDER EXTENT...   prints the fit of the folder's factors to a clean .tns file on standard input
 */
#include "../src/base/random.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_MODES = 128, LINE_BYTES = 12 * MAX_MODES + 64, NPY_PREFIX_BYTES = 10 };

static void *need(void *made)
{
    if (!made) {
        perror("tensors");
        exit(1);
    }
    return made;
}

static long *shuffled(long extent, uint64_t *state)
{
    long *names = need(calloc((size_t)extent, sizeof *names));
    for (long next = 0; next < extent; next++) {
        const long other = random_between(state, 0, next);
        names[next] = names[other];
        names[other] = next;
    }
    return names;
}

/* The k-th most common slice has a share like k^(-2/3) in the first mode and every other, and like 1/k in the rest. */
static long draw_skewed(int mode, long extent, uint64_t *state)
{
    const double u = random_unit(state);
    return (long)(mode % 2 ? exp(u * log((double)extent + 1)) - 1 : u * u * u * (double)extent) % extent;
}

/* About four attributes of a record are set. */
static long draw_event(int order, long extent, uint64_t *state)
{
    return random_between(state, 1, order) <= 4 ? random_between(state, 1, extent - 1) : 0;
}

static int is_new(uint64_t *seen, uint64_t slots, uint64_t hash)
{
    uint64_t at = hash % slots;
    while (seen[at] && seen[at] != hash)
        at = (at + 1) % slots;
    const int fresh = !seen[at];
    seen[at] = hash;
    return fresh;
}

static char *put_number(char *at, long number)
{
    if (number >= 10)
        at = put_number(at, number / 10);
    *at = (char)('0' + number % 10);
    return at + 1;
}

/* In random order and without duplicates. The first entry is the far corner, so that the shape is as asked. */
static void make(int events, long entries, int order, const long *extents)
{
    uint64_t state = (uint64_t)order, *seen = need(calloc(2 * (size_t)entries, sizeof *seen));
    long *names[MAX_MODES];
    for (int mode = 0; mode < order; mode++)
        names[mode] = shuffled(extents[mode], &state);
    for (long made = 0; made < entries;) {
        char line[LINE_BYTES], *at = line;
        uint64_t hash = 0;
        for (int mode = 0; mode < order; mode++) {
            const long coordinate = !made    ? extents[mode] - 1
                                    : events ? draw_event(order, extents[mode], &state)
                                             : names[mode][draw_skewed(mode, extents[mode], &state)];
            hash = random_bits(&hash) + (uint64_t)coordinate;
            at = put_number(at, coordinate + 1);
            *at++ = ' ';
        }
        if (is_new(seen, 2 * (uint64_t)entries, random_bits(&hash))) {
            printf("%.*s%d.%06d\n", (int)(at - line), line, (int)random_between(&state, 1, 4),
                   (int)random_between(&state, 0, 999999));
            made++;
        }
    }
    for (int mode = 0; mode < order; mode++)
        free(names[mode]);
    free(seen);
}

static double *load(const char *folder, const char *name, long count)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.npy", folder, name);
    FILE *stream = need(fopen(path, "rb"));
    unsigned char prefix[NPY_PREFIX_BYTES];
    double *data = need(calloc((size_t)count, sizeof *data));
    if (fread(prefix, sizeof prefix, 1, stream) != 1 || fseek(stream, prefix[8] + 256L * prefix[9], SEEK_CUR) != 0 ||
        fread(data, sizeof *data, (size_t)count, stream) != (size_t)count)
        need(NULL);
    fclose(stream);
    return data;
}

static double squared_model(long rank, const double *weights, double *const *factors, int order, const long *extents)
{
    double *product = need(calloc(2 * (size_t)(rank * rank), sizeof *product)), *gram = product + rank * rank, sum = 0;
    for (long at = 0; at < rank * rank; at++)
        product[at] = weights[at / rank] * weights[at % rank];
    for (int mode = 0; mode < order; mode++) {
        memset(gram, 0, (size_t)(rank * rank) * sizeof *gram);
        for (const double *row = factors[mode]; row < factors[mode] + extents[mode] * rank; row += rank)
            for (long i = 0; i < rank; i++)
                for (long j = 0; j < rank; j++)
                    gram[i * rank + j] += row[i] * row[j];
        for (long at = 0; at < rank * rank; at++)
            product[at] *= gram[at];
    }
    for (long at = 0; at < rank * rank; at++)
        sum += product[at];
    free(product);
    return sum;
}

static void print_fit(long rank, const char *folder, int order, const long *extents)
{
    double *weights = load(folder, "weights", rank), *factors[MAX_MODES], *terms = load(folder, "weights", rank);
    char line[LINE_BYTES];
    for (int mode = 0; mode < order; mode++) {
        snprintf(line, sizeof line, "mode%d", mode + 1);
        factors[mode] = load(folder, line, extents[mode] * rank);
    }
    double squares = 0, inner = 0;
    while (fgets(line, sizeof line, stdin)) {
        char *at = line;
        memcpy(terms, weights, (size_t)rank * sizeof *terms);
        for (int mode = 0; mode < order; mode++) {
            const long row = strtol(at, &at, 10) - 1;
            for (long r = 0; r < rank; r++)
                terms[r] *= row >= 0 && row < extents[mode] ? factors[mode][row * rank + r] : NAN;
        }
        const double value = strtod(at, NULL);
        squares += value * value;
        for (long r = 0; r < rank; r++)
            inner += value * terms[r];
    }
    printf("%.17g\n", 1 - sqrt(1 + (squared_model(rank, weights, factors, order, extents) - 2 * inner) / squares));
    for (int mode = 0; mode < order; mode++)
        free(factors[mode]);
    free(terms);
    free(weights);
}

int main(int count, char **words)
{
    const int fitting = count > 1 && strcmp(words[1], "fit") == 0, first = 3 + fitting, order = count - first;
    if (order < 1 || order > MAX_MODES)
        return 2;
    long extents[MAX_MODES];
    for (int mode = 0; mode < order; mode++) {
        extents[mode] = strtol(words[first + mode], NULL, 10);
        if (extents[mode] < 2 || extents[mode] > INT32_MAX)
            return 2;
    }
    if (fitting)
        print_fit(strtol(words[2], NULL, 10), words[3], order, extents);
    else
        make(strcmp(words[1], "events") == 0, strtol(words[2], NULL, 10), order, extents);
    return fflush(stdout) != 0;
}
