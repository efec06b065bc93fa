/* The man page and the bash completion, both made from the verbs' own tables. */
#ifndef CLI_MANUAL_H
#define CLI_MANUAL_H

void manual_print_page(void);
void manual_print_completion(void);

#endif
