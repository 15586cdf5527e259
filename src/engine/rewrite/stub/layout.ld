/* The stub is copied into files as plain bytes, so it can have neither data nor relocations. */
ENTRY(rewritten)

SECTIONS {
    .text : { KEEP(*(.head)) *(.text*) *(.rodata*) }
    .data : { *(.data*) *(.bss*) *(.got) }
    /DISCARD/ : { *(.comment .note.* .eh_frame) }
}

ASSERT(SIZEOF(.data) == 0, "the stub has data")
