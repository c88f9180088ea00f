"""What commands say when memory runs out."""

import re

#: torch has an error class only for its own allocator on the card. The driver, cuBLAS, cuDNN and
#: the host's allocator raise a RuntimeError, and a worker hands back only text.
_CARD_IS_FULL = re.compile(r"(CUDA|HIP)\b.*out of memory.*|CU[A-Z]+_STATUS_\w*ALLOC\w*_FAILED.*")
_HOST_IS_FULL = re.compile(
    r"DefaultCPUAllocator: .*|std::bad_alloc|\bMemoryError.*|Unable to allocate .*"
)


def out_of_memory(error: str) -> str | None:
    """What to tell the user, if this error or traceback says that memory ran out."""
    if found := _CARD_IS_FULL.search(error):
        place, advice = "card", "use --device cpu, less data or fewer jobs"
    elif found := _HOST_IS_FULL.search(error):
        place, advice = "machine", "use less data or fewer jobs"
    else:
        return None
    said = re.split(r"\. (?=GPU|Error)", found[0])[0].rstrip(": .")
    return f"the {place} ran out of memory ({said}): {advice}"
