#include "view/group_view.h"

#include "view/answer.h"
#include "view/wording.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void group_view_print(const json_t *groups, const char *prefix)
{
    for (size_t g = 0; g < json_array_size(groups); g++) {
        const json_t *group = json_array_get(groups, g);
        if (!json_object_get(group, "schedule"))
            continue;
        char *heading = wording_group(group);
        printf("\n%s%s:\n", prefix, heading);
        free(heading);
        for (const char *line = answer_string(group, "schedule"); *line; line = strchr(line, '\n') + 1)
            printf("%s    %.*s\n", prefix, (int)strcspn(line, "\n"), line);
    }
}
