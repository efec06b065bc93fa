#include "view/group_view.h"

#include "view/answer.h"

#include <stdio.h>
#include <string.h>

void group_view_print(const json_t *groups, const char *prefix)
{
    for (size_t g = 0; g < json_array_size(groups); g++) {
        const json_t *group = json_array_get(groups, g);
        if (json_object_get(group, "passes"))
            printf("\n%sTiled through time:\n", prefix);
        else
            printf("\n%sFused, with %s of buffers for each thread:\n", prefix,
                   answer_bytes(json_object_get(group, "buffer_bytes")).text);
        for (const char *line = answer_string(group, "schedule"); *line; line = strchr(line, '\n') + 1)
            printf("%s    %.*s\n", prefix, (int)strcspn(line, "\n"), line);
    }
}
