"""Reading the XML of Office files. Namespaces are ignored: "strict" files have other ones."""

from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile


def read_part(archive: ZipFile, name: str) -> Element:
    """An empty element if the file has no such part."""
    return fromstring(archive.read(name)) if name in archive.namelist() else Element("absent")


def tag_of(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def attribute(element: Element, name: str) -> str:
    return next((value for key, value in element.items() if key.rpartition("}")[2] == name), "")


def find_all(element: Element, path: str) -> list[Element]:
    return element.findall("{*}" + path.replace("/", "/{*}"))


def setting(element: Element, path: str) -> str:
    """The `val` of the element at `path`, or "" if there is none."""
    return next((attribute(found, "val") for found in find_all(element, path)), "")


def is_on(element: Element, path: str) -> bool:
    """A switch is on if it is present, unless its `val` says otherwise."""
    return bool(find_all(element, path)) and setting(element, path) not in ("0", "false", "off")


def by_attribute(element: Element, path: str, name: str) -> dict[str, Element]:
    return {attribute(found, name): found for found in find_all(element, path)}
