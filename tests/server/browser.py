"""The web page in a headless Chromium."""

import shutil

from selenium import webdriver
from selenium.webdriver.common.by import By
from serving import wait_until


def start_chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    # The sandbox cannot start as root. No name resolves, so the page is tested offline.
    for flag in ["headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage", "no-proxy-server"]:
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


class Page:
    def __init__(self, driver, server, width=1100, height=760, dark=False):
        self.driver = driver
        driver.get("about:blank")
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [scheme]})
        driver.execute_cdp_cmd("Storage.clearDataForOrigin", {"origin": server.url, "storageTypes": "all"})
        self.complaints()
        driver.get(server.url)

    def complaints(self):
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def one(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(one => one.textContent)", selector)

    def press(self, label, which=-1):
        found = self.driver.find_elements(By.XPATH, f"//*[self::button or self::a][text()='{label}']")
        [one for one in found if one.is_displayed()][which].click()

    def type(self, *keys):
        """Into whatever has the focus."""
        self.driver.switch_to.active_element.send_keys(*keys)

    def wait_for_reply(self):
        wait_until(lambda: self.one("#send").is_displayed())

    def say(self, text):
        self.one("#draft").send_keys(text)
        self.press("Send")
        self.wait_for_reply()

    def set(self, **settings):
        self.press("Settings")
        for name, value in settings.items():
            self.run("document.querySelector('dialog form')[arguments[0]].value = arguments[1]", name, value)
        self.press("Save")
