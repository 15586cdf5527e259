/* Addresses equal file offsets, so that a plain copy of the file can run. */
ENTRY(replacement_directory)

PHDRS {
    code PT_LOAD FILEHDR PHDRS FLAGS(5);
    data PT_LOAD FLAGS(6);
    frames PT_GNU_EH_FRAME;
}

SECTIONS {
    . = SIZEOF_HEADERS;
    .text : { *(.text*) } :code
    .rodata : { *(.rodata*) }
    .eh_frame_hdr : { *(.eh_frame_hdr) } :code :frames
    .eh_frame : { *(.eh_frame) } :code
    . = ALIGN(4096);
    .data : { *(.data*) } :data
    /DISCARD/ : { *(.comment .note.*) }
}
