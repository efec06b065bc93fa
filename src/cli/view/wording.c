#include "view/wording.h"

#include "memory.h"
#include "view/answer.h"

#include <stdlib.h>

#include <stdbool.h>
#include <string.h>

char *wording_name(const json_t *nest)
{
    const json_t *part = json_object_get(nest, "part");
    const char *name = answer_string(nest, "name"), *derivative = answer_string(nest, "derivative");
    if (*derivative && strcmp(derivative, name) != 0)
        return memory_format("%s, for %s", name, derivative);
    if (!part)
        return memory_format("%s", name);
    return memory_format("%s, part %.0f of %.0f", answer_string(part, "statement"), answer_number(part, "number"),
                         answer_number(part, "of"));
}

char *wording_passes(const json_t *nest)
{
    const json_t *count = json_object_get(nest, "count"), *all = json_object_get(nest, "total_iterations");
    const char *at_most = json_object_get(nest, "least_count") ? "at most " : "";
    memory_text made;
    FILE *out = memory_text_open(&made);
    if (json_object_get(nest, "passes_differ")) {
        fprintf(out, ", in the middle one of %s%s passes", at_most, answer_count(count).text);
        if (json_is_number(all))
            fprintf(out, ", which have %s in all", answer_count(all).text);
    } else if (json_integer_value(count) != 1) {
        fprintf(out, ", in each of %s%s passes", at_most, answer_count(count).text);
    }
    return memory_text_close(&made);
}

char *wording_part(const json_t *nest)
{
    const json_t *part = json_object_get(nest, "part");
    if (answer_number(part, "handed_bytes") == 0)
        return memory_format("%s", "");

    const bool has_traffic = json_object_get(nest, "loops") != NULL;
    return memory_format("The parts can pass %s on in fast memory, so the bound leaves out %s%s.",
                         answer_string(part, "handed"), answer_bytes(json_object_get(part, "handed_bytes")).text,
                         has_traffic ? " that this part moves if it runs alone" : "");
}

char *wording_totals(const json_t *answer)
{
    bool may_end_early = false, has_sparse = false;
    size_t n;
    json_t *nest;
    json_array_foreach (json_object_get(answer, "nests"), n, nest) {
        may_end_early |= json_object_get(nest, "least_count") != NULL;
        has_sparse |= json_object_get(nest, "sparse") != NULL;
    }

    memory_text made;
    FILE *out = memory_text_open(&made);
    if (may_end_early)
        fputs("A block that may end early counts at its fewest passes in a bound, and otherwise at its most.\n", out);
    if (has_sparse)
        fputs("Sparse statements have no traffic figure, so the total has none.\n", out);
    if (json_object_get(answer, "calls_left_out"))
        fputs("Solvers and factorizations are not nests, and these figures leave them out.\n", out);
    return memory_text_close(&made);
}

char *wording_list(const json_t *names)
{
    enum { MAX_NAMES = 12 };
    memory_text list;
    FILE *out = memory_text_open(&list);
    for (size_t k = 0; k < json_array_size(names) && k < MAX_NAMES; k++)
        fprintf(out, "%s%s", k ? ", " : "", json_string_value(json_array_get(names, k)));
    if (json_array_size(names) > MAX_NAMES)
        fprintf(out, " and %zu more", json_array_size(names) - MAX_NAMES);
    return memory_text_close(&list);
}

char *wording_group(const json_t *group)
{
    const bool is_time_tile = json_object_get(group, "passes") != NULL;
    const figure room = answer_bytes(json_object_get(group, "buffer_bytes"));
    if (!json_object_get(group, "traffic_bytes"))
        return is_time_tile ? memory_format("Tiled through time")
                            : memory_format("Fused, with %s of buffers for each %s", room.text,
                                            json_object_get(group, "blocks") ? "block" : "thread");

    const bool is_alone = json_array_size(json_object_get(group, "statements")) == 1;
    char *running = wording_list(json_object_get(group, "running"));
    char *words = memory_format("%s, moving %s through %s of buffers%s%s",
                                is_time_tile ? "Tiled through time"
                                : is_alone   ? "Alone"
                                             : "Fused",
                                answer_bytes(json_object_get(group, "traffic_bytes")).text, room.text,
                                *running ? ", with sums that are rescaled by the running " : "", running);
    free(running);
    return words;
}
