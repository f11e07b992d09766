"""What is trained, one file for each method."""

from scnet.config import Config
from scnet.config.own_code import import_named
from scnet.errors import UserError
from scnet.methods.base import Method
from scnet.methods.cal import CAL
from scnet.methods.distill import Distillation
from scnet.methods.scnet import SCNet
from scnet.methods.single_view import SingleView


class SCNetWithCAL(SCNet, CAL):
    """CAL's losses on SCNet's raw stream."""


def method_class(config: Config) -> type[Method]:
    if own := config.model.method:
        kind = import_named(own.class_path)
        if not (isinstance(kind, type) and issubclass(kind, Method)):
            raise UserError(f"{own.class_path} must subclass scnet.extend.Method.")
        if kind.forward is not Method.forward:
            raise UserError(f"{own.class_path} must define `losses`, and leave `forward` alone.")
        return kind
    if config.model.teacher:
        return Distillation
    if config.model.streams == ("raw",):
        return CAL if config.loss.cal else SingleView
    return SCNetWithCAL if config.loss.cal else SCNet
