/* What the terminal and the page both say about a nest. The caller frees each string. */
#ifndef CLI_WORDING_H
#define CLI_WORDING_H

#include <jansson.h>

/* The user's name for its statement: "Y", "Y, part 1 of 2", or of a derivative "dH, for G". */
char *wording_name(const json_t *nest);
/* "", ", in each of 100 passes", or ", in the middle one of 100 passes, which have 4,950 in all". */
char *wording_passes(const json_t *nest);
/* "", or a sentence on what its figures do with the arrays that it shares with the rest of its statement. */
char *wording_part(const json_t *nest);
/* "", or sentences on what the totals of the answer assume and leave out, each on a line. */
char *wording_totals(const json_t *answer);
/* The strings of a list, joined by commas. Past a dozen it gives only their number. */
char *wording_list(const json_t *names);
/* What kind of group it is, with its buffers and, in an ideal memory, its traffic. */
char *wording_group(const json_t *group);

#endif
