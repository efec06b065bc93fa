#include "io/text/line.h"

#include <inttypes.h>

void tns_write_header(FILE *stream, int order, const int64_t *shape, int base, bool has_pairs)
{
    fputs(TNS_SHAPE_COMMENT, stream);
    for (int mode = 0; mode < order - has_pairs; mode++)
        fprintf(stream, " %" PRId64, shape[mode]);
    fprintf(stream, "\n" TNS_BASE_COMMENT " %d\n%s", base, has_pairs ? TNS_COMPLEX_COMMENT "\n" : "");
}

void tns_write_entries(FILE *stream, const coo *t, int base, bool has_pairs)
{
    for (int64_t entry = 0; entry < t->count && !ferror(stream); entry++) {
        for (int mode = 0; mode < t->order - has_pairs; mode++)
            fprintf(stream, "%d ", t->index[mode][entry] + base);
        if (has_pairs)
            fprintf(stream, "%.17g ", t->values[entry++]);
        fprintf(stream, "%.17g\n", t->values[entry]);
    }
}

void tns_write(FILE *stream, const coo *t, int base, bool has_pairs)
{
    tns_write_header(stream, t->order, t->shape, base, has_pairs);
    tns_write_entries(stream, t, base, has_pairs);
}
