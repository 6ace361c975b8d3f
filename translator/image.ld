/* One flat image, which the launcher copies to any address. */
SECTIONS
{
    . = 0;
    /* It starts with a struct rt_image_header. */
    .text : { HIDDEN(image_start = .); QUAD(start - image_start) QUAD(image_end - image_start) *(.text .text.*) *(.rodata .rodata.*) }
    /* A write near code that runs would flush the processor's pipeline. */
    .data ALIGN(4096) : { *(.data .data.*) *(.got .got.*) }
    .bss ALIGN(4096) : { *(.bss .bss.*) *(COMMON) . = ALIGN(4096); HIDDEN(image_end = .); }
    .rela.dyn : { *(.rela.*) }
    ASSERT(SIZEOF(.rela.dyn) == 0, "nothing relocates the translator, so its data may hold no address")
    /DISCARD/ : { *(.eh_frame*) *(.sframe) *(.note.*) *(.comment) *(.interp) *(.dyn*) *(.gnu.hash) *(.hash) }
}
