/* An ONNX model as the program. The Python package translates it, and its command tells this one how to ask. */
#ifndef CLI_ONNX_FILE_H
#define CLI_ONNX_FILE_H

#include "command.h"

bool onnx_file_is_subject(const command *c);
/* In place of source_load. The sizes are the model's, so the translator takes them. The inputs' files are
 * opened, and the weights join them. */
int onnx_file_load(command *c);

#endif
