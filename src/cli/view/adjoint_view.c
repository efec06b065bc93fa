#include "view/adjoint_view.h"

#include "view/answer.h"

static figure count_of(const json_t *object, const char *key)
{
    return answer_count(json_object_get(object, key));
}

static const char *plural(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key)) == 1 ? "" : "s";
}

static void print_list(const char *title, const char *verb, const json_t *list)
{
    if (!list)
        return;
    const json_t *names = json_object_get(list, "names"), *bytes = json_object_get(list, "bytes"), *name;
    const char *counted = bytes ? "arrays" : "statements";
    printf("#   %-15s %s ", title, verb);
    if (!json_array_size(names)) {
        puts("nothing");
        return;
    }
    printf("%s %s%s", count_of(list, counted).text, bytes ? "array" : "statement", plural(list, counted));
    if (bytes)
        printf(" of %s", answer_bytes(bytes).text);
    size_t k;
    json_array_foreach (names, k, name)
        printf("%s%s", k ? ", " : ": ", json_string_value(name));
    putchar('\n');
}

void adjoint_view_print(const json_t *answer)
{
    size_t k;
    const json_t *entry;
    json_array_foreach (json_object_get(answer, "analyses"), k, entry) {
        const json_t *removed = json_object_get(entry, "removed");
        printf("# The %s of the block on line %d, which has %s statement%s\n", answer_string(entry, "mode"),
               (int)json_integer_value(json_object_get(entry, "line")), count_of(entry, "statements").text,
               plural(entry, "statements"));
        print_list("varied", "removed", json_object_get(removed, "varied"));
        print_list("useful", "removed", json_object_get(removed, "useful"));
        print_list("diff-live", "removed", json_object_get(removed, "diff_live"));
        print_list("to-be-recorded", "removed", json_object_get(removed, "to_be_recorded"));
        print_list("a snapshot", "holds", json_object_get(entry, "snapshot"));
    }
    json_array_foreach (json_object_get(answer, "checkpoints"), k, entry)
        printf("# Reversing the %s pass%s of line %d takes %s snapshot%s of %s, and %s forward step%s\n",
               count_of(entry, "passes").text, *plural(entry, "passes") ? "es" : "",
               (int)json_integer_value(json_object_get(entry, "line")), count_of(entry, "snapshots").text,
               plural(entry, "snapshots"), answer_bytes(json_object_get(entry, "snapshot_bytes")).text,
               count_of(entry, "forward_steps").text, plural(entry, "forward_steps"));
}
