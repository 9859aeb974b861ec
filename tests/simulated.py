"""A stand-in for a GPU. Its tensors say that they are on torch's "meta" device, and their values are kept on the side.

So mixing them with the host's is an error, as is reading them as arrays, while the arithmetic is the CPU's own. It also
notes each operation at which CUDA would make the host wait.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE, HOST = torch.device("meta"), torch.device("cpu")
_COPIES = {"_to_copy", "copy_"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_READS = {"_local_scalar_dense", "nonzero", "_unique2", "masked_select", "equal", "_linalg_svd", "_linalg_eigh"}


class Simulated(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits, self.host_products = [], 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.overloadpacket.__name__
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        remote, wanted = any(tensor.is_meta for tensor in tensors), kwargs.get("device")
        if name == "_linalg_check_errors" or not (remote or wanted == DEVICE):
            self.host_products += name in ("mm", "addmm", "bmm", "convolution")
            self.waits += [name] * (name == "_linalg_check_errors" and remote)
            return None if remote else function(*args, **kwargs)
        self._inspect(name, args, kwargs, tensors)

        originals = {}

        def to_real(tensor):
            if not tensor.is_meta:
                return tensor
            real = _over(tensor.untyped_storage().values, tensor, HOST)
            originals[id(real)] = real, tensor
            return real

        def to_remote(real):
            if id(real) in originals:  # Changed in place, perhaps in its shape.
                tensor = originals[id(real)][1]
                return tensor.as_strided_(real.shape, real.stride()) if tensor.shape != real.shape else tensor
            values = real.untyped_storage()
            owners = [tensor for seen, tensor in originals.values() if seen.untyped_storage() is values]
            storage = owners[0].untyped_storage() if owners else torch.UntypedStorage(values.nbytes(), device=DEVICE)
            storage.values = values
            return _over(storage, real, DEVICE)

        real_args, real_kwargs = tree_map_only(torch.Tensor, to_real, (args, kwargs))
        result = function(*real_args, **real_kwargs | ({"device": HOST} if wanted else {}))
        stays = wanted == HOST or (name == "copy_" and args[0].is_cpu)
        return result if stays else tree_map_only(torch.Tensor, to_remote, result)

    def _inspect(self, name, args, kwargs, tensors):
        on_host = [tensor for tensor in tensors if tensor.is_cpu and tensor.ndim]
        if name in _COPIES:
            down = kwargs.get("device") == HOST or (name == "copy_" and args[0].is_cpu)
            waits = down or (on_host and not kwargs.get("non_blocking"))
        elif name in _INDEXING and args[0].is_meta:
            waits = on_host or any(index is not None and index.dtype == torch.bool for index in args[1])
        elif on_host:
            raise RuntimeError(f"{name} got tensors on two devices.")
        else:
            waits = name in _READS
        self.waits += [name] * bool(waits)


class Literals(TorchFunctionMode):
    """torch builds a literal on the meta device without its values, so this takes it there by way of the host."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": HOST}).to(DEVICE)
        return function(*args, **kwargs)


def _over(storage, like, device):
    tensor = torch.empty(0, dtype=like.dtype, device=device)
    return tensor.set_(storage, like.storage_offset(), like.shape, like.stride())
