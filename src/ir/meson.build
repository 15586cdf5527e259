ir_headers = files('instruction.h')
